TENANTS = [
    {"name": name, "token": f"the-token-of-{name}", "dashboard_key": f"the-dashboard-of-{name}"}
    for name in ("ana", "ben")
]
ANA, BEN = ({"x-hotset-token": tenant["token"]} for tenant in TENANTS)
OPERATOR = {"x-hotset-token": "the-operators-token"}
