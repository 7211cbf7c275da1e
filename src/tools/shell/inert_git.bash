# Keeps git's reading subcommands from running any program that a repository's configuration names.
# The lines are joined into one, so each statement ends with a semicolon.
git() (
    place=();
    while [[ $1 == -C || $1 == --no-pager ]]; do
        if [[ $1 == -C ]]; then place+=(-C "$2"); shift; fi;
        shift;
    done;
    # A submodule has a configuration of its own, so its files are not looked at.
    case $1 in
        status) flags=(--ignore-submodules=dirty);;
        diff) flags=(--no-ext-diff --no-textconv --ignore-submodules=dirty);;
        log | show) flags=(--no-ext-diff --no-textconv);;
        blame | grep) flags=(--no-textconv);;
        branch | ls-files | ls-tree | merge-base | remote | rev-parse | tag) flags=();;
        *) exec git "${place[@]}" "$@";;
    esac;
    # A partial clone fetches what it lacks, through a program of the repository's choice.
    export GIT_ALLOW_PROTOCOL=none GIT_NO_LAZY_FETCH=1 GIT_OPTIONAL_LOCKS=0;
    count=0;
    override() { export "GIT_CONFIG_KEY_$count=$1" "GIT_CONFIG_VALUE_$count=$2" "GIT_CONFIG_COUNT=$((++count))"; };
    for key in core.fsmonitor log.showSignature status.submoduleSummary submodule.recurse; do override $key ''; done;
    for key in core.hooksPath gpg.program gpg.ssh.program gpg.x509.program; do override $key /dev/null; done;
    override diff.submodule short;
    # No switch turns all filters off, so each is emptied by name.
    while IFS= read -r -d '' key; do override "$key" ''; done
        < <(command git "${place[@]}" config -z --name-only --get-regexp '^(filter|hook)\.' 2>/dev/null);
    exec git --no-pager "${place[@]}" "$1" "${flags[@]}" "${@:2}";
);
