#!/usr/bin/env bash
# What manual.test.mjs runs a page's examples with. Their output goes to the file `printed`.
set -euo pipefail
exec >>printed 2>&1
trap 'jobs -p | xargs -r kill; wait' EXIT

count() { grep -c -- "$1" printed || true; }

# wait_for TEXT [TIMES_BEFORE], for as long as the last background command lives.
wait_for() {
    until [ "$(count "$1")" -gt "${2:-0}" ]; do
        kill -0 $! || exit
        sleep 0.05
    done
}

# in_another_terminal TEXT ARGUMENT... returns once that command has printed TEXT.
in_another_terminal() {
    local before
    before=$(count "$1")
    "$AGORA" "${@:2}" &
    wait_for "$1" "$before"
}

stop_relay() {
    if [ "${relay:-}" ]; then kill "$relay" && wait "$relay"; fi
    relay=
}

start_relay() { AGORA_BACKEND=local-sqlite agora serve --config page.toml; }

agora() {
    case $* in
    serve*--listen*) in_another_terminal 'the relay is ready' "$@" ;;
    serve*) stop_relay && in_another_terminal 'the relay is ready' "$@" && relay=$! ;;
    restore*) stop_relay && "$AGORA" "$@" && start_relay ;;
    'tail '*) "$AGORA" "$@" & ;;
    'router dev'*) in_another_terminal 'In a second terminal' "$@" --port 0 --registry-port 0 ;;
    'router listen'*) in_another_terminal '^listening as' "$@" ;;
    'registry serve'*) in_another_terminal 'the Registry is listening' "$@" ;;
    *) "$AGORA" "$@" || exit ;;
    esac
}

# The README's `cargo run --release -- …`
cargo() { [ "${*:1:3}" = 'run --release --' ] && agora "${@:4}"; }
