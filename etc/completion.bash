# shellcheck shell=bash
# Bash completion for comm-tune(1).

_comm_tune_offer() { # PREFIX WORDS TYPED
    mapfile -t COMPREPLY < <(compgen -P "$1" -W "$2" -- "$3")
    [[ ${#COMPREPLY[@]} != 1 || ${COMPREPLY[0]} != *= ]] || compopt -o nospace 2>/dev/null
}

# Bash splits words at '=', and replaces only what follows the last one.
_comm_tune_words() { # --tune=WORD,...
    local list=${1#*=} replaced=${1##*=} choices
    local word=${list##*,}
    case $word in
    bind=*) choices='auto none' ;;
    scope=*) choices='step job' ;;
    gpus=* | nics=*) choices='all own' ;;
    *=*) return ;;
    *) choices='on strict repair observe off verbose debug torch jax ignore= net= timeout= report= capture= bind= gpus= nics= scope= profile= watch kill=' ;;
    esac
    word=${word#*=}
    _comm_tune_offer "${replaced%"$word"}" "$choices" "$word"
}

_comm_tune() {
    local line=${COMP_LINE:0:COMP_POINT} command='' word choices
    local typed=${line##* }
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        case $word in
        -- | srun | mpirun | mpiexec) return ;;
        check | why | stats | bench | plan | snapshot | replay | config) command=${command:-$word} ;;
        esac
    done
    case $command in
    check) choices='--quick --node --json --html --all-pairs --tune= --' ;;
    stats) choices='--json --prometheus --since' ;;
    why | replay) choices='--json' ;;
    bench) choices='--json --sweep --budget --save --collective --backend --tune= -b -e -f -g -n -w --' ;;
    plan) choices='--topology --ntasks --cpus-per-task --all-ports --json' ;;
    config) choices='--partition --json' ;;
    snapshot) choices='' ;;
    *) choices='srun mpirun mpiexec check why stats bench plan snapshot replay config --tune= --dry-run --help --version' ;;
    esac
    if [[ $typed == --tune=* ]]; then
        _comm_tune_words "$typed"
    elif [[ -z $command || $typed == -* ]]; then
        _comm_tune_offer '' "$choices" "$typed"
    fi
}

complete -o default -F _comm_tune comm-tune
