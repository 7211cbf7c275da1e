# Runs one command in a sandbox, and ends all that it started. $0 is the command's id, and $1 its script.
# Standard input begins with its variables, each ended by a NUL, and then one more NUL.
# shellcheck shell=bash
exec 2>/dev/null

# Whether a process is the keeper of another command. The engine starts each from outside, so it has no parent here.
is_other_keeper() {
    local line
    [[ $1 =~ ^[0-9]+$ && $1 != 1 && $1 != "$$" ]] && read -r line <"/proc/$1/stat" && [[ ${line##*) } == ?' 0 '* ]]
}

# Lists this keeper's children, and the orphans that no running command answers for, each with its group.
# The children of one that dies are orphans in the next round, so the rounds reach every depth.
find_strays() {
    local folder line fields variable
    strays=()
    for folder in /proc/[0-9]*; do
        line=
        read -r -d '' line <"$folder/stat"
        # shellcheck disable=SC2206 # The state, the parent, the group and the session, and then only numbers.
        fields=(${line##*) })
        [[ ${fields[1]} == 1 || ${fields[1]} == "$$" ]] || continue
        if [[ ${fields[1]} == 1 ]]; then
            is_other_keeper "${fields[3]}" && continue
            while read -r -d '' variable; do
                [[ $variable == HANGAR_KEEPER=* ]] && is_other_keeper "${variable#*=}" && continue 2
            done <"$folder/environ"
        fi
        strays[${folder#/proc/}]=${fields[2]}
    done
}

# Sends SIGTERM, and SIGKILL two seconds later. A process that is stuck in the kernel may never go.
finish() {
    local round id warned=()
    trap '' TERM
    [[ $! ]] && kill -TERM -- "-$!"
    for ((round = 0; round < 200; round++)); do
        find_strays
        ((${#strays[@]})) || break
        for id in "${!strays[@]}"; do
            if ((round >= 100)); then
                kill -KILL -- "-$!" "$id"
            elif [[ ${strays[id]} != "$!" && ! ${warned[id]} ]]; then
                warned[id]=1
                kill -TERM "$id"
            fi
        done
        sleep 0.02
    done
    exit "$1"
}

trap 'finish 143' TERM
variables=("HANGAR_KEEPER=$$")
while IFS= read -r -d '' variable || exit 125; [[ $variable ]]; do variables+=("$variable"); done

# With job control, the command gets a process group of its own, its input, and the usual signals.
set -m
(
    unset GH_CONFIG_DIR
    export "${variables[@]}"
    exec -a bash "$BASH" --noprofile --norc -c -- "$1"
) 2>&1 &
set +m
wait $!
finish $?
