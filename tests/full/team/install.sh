#!/bin/sh
# Puts PostgreSQL with pgvector, and nginx, from conda-forge into .tools/team for these tests.
set -eu
tools="$(cd "$(dirname "$0")/../../.." && pwd)/.tools/team"
if [ -x "$tools/bin/initdb" ] && [ -x "$tools/sbin/nginx" ] && [ -f "$tools/share/extension/vector.control" ]; then
    exit 0
fi
for installer in micromamba mamba conda; do
    if command -v "$installer" >/dev/null; then
        exec "$installer" create --yes --quiet --prefix "$tools" --override-channels \
            --channel conda-forge postgresql pgvector nginx
    fi
done
echo "The tests of replicas need micromamba, mamba or conda, to install PostgreSQL and nginx." >&2
exit 1
