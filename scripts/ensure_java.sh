#!/usr/bin/env bash
# Succeeds if Java 17 or 21 is there. Otherwise installs it where that needs no password, or prints how to.
set -euo pipefail

has_java() {
    local major
    major=$("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p') || return 1
    [ "${major:-0}" -ge 17 ] && [ "$major" -le 21 ]
}

has_java && exit 0
if [ -n "${JAVA_HOME:-}" ]; then
    echo "JAVA_HOME holds no Java 17 or 21. Point it at one, or unset it." >&2
    exit 1
fi

if command -v apt-get >/dev/null; then
    install="apt-get update -q && (apt-get install -qy openjdk-17-jre-headless || apt-get install -qy openjdk-21-jre-headless)"
elif command -v dnf >/dev/null; then
    install="dnf install -y java-21-openjdk-headless"
elif command -v brew >/dev/null; then
    echo "Spark needs Java 17 or 21. Install it with: brew install --cask temurin@17" >&2
    exit 1
else
    echo "Spark needs Java 17 or 21. Install it, and put it on PATH or point JAVA_HOME at it." >&2
    exit 1
fi

if [ "$(id -u)" = 0 ]; then
    sh -c "$install" || true
elif sudo -n true 2>/dev/null; then
    sudo sh -c "$install" || true
fi
has_java && exit 0
echo "Spark needs Java 17 or 21. Point JAVA_HOME at one, or install it with: sudo sh -c '$install'" >&2
exit 1
