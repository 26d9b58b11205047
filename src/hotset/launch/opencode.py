"""opencode. Its providers' URLs come from a catalogue, logins and plugins, so a plugin routes."""

import json
from collections.abc import Sequence
from pathlib import Path

from hotset.errors import HotsetError
from hotset.launch.plan import Plan, Site, options_of, reading, table

INSTALL = "npm install -g opencode-ai"
PLUGIN = Path(__file__).with_suffix(".js")
CONFIG = "OPENCODE_CONFIG_CONTENT"
RETRIES = "npm_config_fetch_retries"


def plan(args: Sequence[str], site: Site) -> Plan:
    if "--pure" in options_of(args) or site.env.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        raise HotsetError(
            "opencode loads no plugins with --pure, and hotset needs one. "
            "Leave it out, or set the provider's baseURL to `hotset proxy`."
        )
    with reading(CONFIG):
        config = table(json.loads(site.env.get(CONFIG) or "{}"))
    # With any plugin, opencode first waits for an npm install, which offline retries for minutes.
    lent = {} if RETRIES in site.env else {RETRIES: "0"}
    proxy = site.proxy + site.routes.add(None)
    options = {"proxy": proxy, "unset": list(lent), "servicePort": str(site.service_port)}
    # Lists of plugins from several configs are joined.
    config["plugin"] = [*(config.get("plugin") or ()), [PLUGIN.as_uri(), options]]
    return Plan(list(args), {CONFIG: json.dumps(config), **lent})
