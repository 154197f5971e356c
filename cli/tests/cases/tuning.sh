# What several cases share. T is a scratch folder.
T=$(mktemp -d)
trap 'rm -rf "$T"' EXIT

# tunes COUNT FILE [OPTIONS]: in an exhaustive run, all of COUNT configurations pass and the winner is verified.
tunes() {
    rm -rf "$T/state" "$T/wisdom"
    "$TUNEFLEET" tune "${@:2}" --strategy exhaustive --state "$T/state" -o "$T/wisdom" --results "$T/trials.csv" || return
    cat "$T/trials.csv"
    [ "$(grep -c ',ok,' "$T/trials.csv")" = "$1" ] && [ "$(wc -l <"$T/trials.csv")" = $(($1 + 1)) ] &&
        grep -q '"verified":true' "$T"/wisdom/*.wisdom
}
