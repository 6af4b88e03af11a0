#!/bin/bash
# Builds the CPU image and checks it, with no Docker engine and no image registry.
# Run as root on Debian with buildah, debootstrap and curl. MIRROR overrides debootstrap's mirror.
set -euo pipefail
cd "$(dirname "$0")/.."
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=vfs BUILDAH_FORMAT=docker
port=${PORT:-8765}
work=$(mktemp -d)
container=
server=
finish() {
    [ -z "$server" ] || kill "$server" 2>/dev/null || true
    wait
    [ -z "$container" ] || buildah rm "$container" >/dev/null
    rm -rf "$work"
}
trap finish EXIT

# Forky is the Debian whose own Python is 3.14. An older debootstrap knows it only as sid.
if ! buildah inspect --type image riceleaf-base >/dev/null 2>&1; then
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
        forky "$work/root" "${MIRROR:-}" sid
    rm -rf "$work"/root/var/cache/apt/archives/*.deb "$work"/root/var/lib/apt/lists/* \
        "$work"/root/usr/share/{doc,locale,man}
    base=$(buildah from scratch)
    buildah add --quiet "$base" "$work/root" /
    buildah config --env PATH=/usr/local/bin:/usr/bin:/bin "$base"
    buildah commit --quiet --rm "$base" riceleaf-base
fi

# The build trusts the certificates that this machine does, and none of them stays in the image.
buildah build --pull-never --build-arg BASE_IMAGE=localhost/riceleaf-base \
    --volume /etc/ssl/certs:/etc/ssl/certs:ro --tag riceleaf:cpu .

container=$(buildah from --pull-never riceleaf:cpu)
root=$(buildah mount "$container")
megabytes=$(du --summarize --block-size=MB "$root" | cut -dM -f1)
inside() { buildah run "$container" -- "$@"; }
[ "$megabytes" -le 600 ]
[ "$(inside id -u)" != 0 ]
inside python3 -c 'import importlib.util as u; assert u.find_spec("torch") is None'
inside python3 -c 'import sys; from PIL import Image; Image.new("RGB", (640, 480)).save(sys.stdout.buffer, "JPEG")' \
    >"$work/photo.jpg"

touch "$work/started"
buildah run --env RICELEAF_HOST=127.0.0.1 --env RICELEAF_PORT="$port" "$container" -- \
    sh -c 'echo $$; exec riceleaf serve' >"$work/pid" &
curl --silent --fail --retry 60 --retry-delay 1 --retry-connrefused "http://127.0.0.1:$port/health/ready"
server=$(cat "$work/pid")
curl --silent --fail --form "file=@$work/photo.jpg" "http://127.0.0.1:$port/predict"
health_check=$(buildah inspect --type image --format '{{index .Docker.Config.Healthcheck.Test 3}}' riceleaf:cpu)
buildah run --env RICELEAF_PORT="$port" "$container" -- python3 -c "$health_check"
# chroot isolation cannot mount the root read-only, so check that nothing was written to it.
[ -z "$(find "$root" -type f -newer "$work/started" -not -path "$root/etc/*" -not -path "$root/run/*")" ]
echo
echo "riceleaf:cpu is $megabytes MB, runs as a plain user without torch, writes nothing and answers."
