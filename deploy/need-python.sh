#!/bin/sh
# Makes sure that a Python can build a virtual environment. Debian and Ubuntu leave that part out.
set -eu
python=$1
if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    echo "Installing the package python3-venv."
    if [ "$(id -u)" = 0 ]; then sudo=; else sudo=sudo; fi
    $sudo apt-get update -qq
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv
fi
"$python" -c 'import sys; sys.version_info >= (3, 11) or sys.exit("fundusd needs Python 3.11 or later.")'
