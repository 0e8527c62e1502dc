#!/bin/sh
# Installs fundusd from this checkout as a systemd service. Run it again to upgrade: settings and
# stored photographs are kept, and the old release serves until the new one is known to load.
set -eu
umask 022
source=$(cd "$(dirname "$0")/.." && pwd)
home=/opt/fundusd
settings=/etc/fundusd/fundusd.toml
python=${PYTHON:-/usr/bin/python3}

if [ "$(id -u)" != 0 ]; then
    echo "Run this as root: sudo $0" >&2
    exit 2
fi
"$source/deploy/need-python.sh" "$python"

id fundusd >/dev/null 2>&1 ||
    useradd --system --user-group --home-dir /var/lib/fundusd --shell /usr/sbin/nologin fundusd
install -d -m 700 -o fundusd -g fundusd /var/lib/fundusd
install -d -m 750 -g fundusd /etc/fundusd
[ -e "$settings" ] || install -m 640 -g fundusd "$source/deploy/fundusd.toml" "$settings"

install -d "$home"
release=$(mktemp -d "$home/release-XXXXXX")
trap 'rm -rf "$release"' EXIT
chmod 755 "$release"
"$python" -m venv "$release"
"$release/bin/pip" install --quiet --constraint "$source/constraints.txt" "${source}[postgres]"
"$release/bin/python" -I - "$settings" <<'PYTHON'
import pathlib, sys
from fundus_detector import Detector
from fundusd.config import load_settings
analysis = load_settings(pathlib.Path(sys.argv[1])).analysis
Detector(analysis.method, analysis.model)
PYTHON
trap - EXIT

previous=$(readlink "$home/current" || true)
ln -sfn "$release" "$home/current"
rm -rf "$home/docs" "$home/deploy"
cp -r "$source/docs" "$source/deploy" "$home/"
install -D -m 644 "$source/systemd/fundusd.service" /etc/systemd/system/fundusd.service
cat >/usr/local/bin/fundusd <<WRAPPER
#!/bin/sh
export FUNDUSD_CONFIG="\${FUNDUSD_CONFIG:-$settings}"
exec $home/current/bin/fundusd "\$@"
WRAPPER
chmod 755 /usr/local/bin/fundusd

if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    systemctl try-restart fundusd
fi
for old in "$home"/release-*; do
    [ "$old" = "$release" ] || [ "$old" = "$previous" ] || rm -rf "$old"
done

echo "Installed $(/usr/local/bin/fundusd --version)."
[ -n "$previous" ] || echo "Next: edit $settings, run 'fundusd check', then 'systemctl enable --now fundusd'."
