"""`hotset service`: the proxy under the user's own systemd or launchd."""
