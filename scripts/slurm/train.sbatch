#!/usr/bin/env bash
# Trains a task on a Slurm allocation, and carries on through pre-emption and time limits. See docs/slurm.md.
#
#   sbatch --nodes=2 --gpus-per-node=8 --cpus-per-task=64 --mem=0 --time=24:00:00 \
#       scripts/slurm/train.sbatch TASK [trainer flags]
#
#SBATCH --job-name=openrlhf-c3
#SBATCH --ntasks-per-node=1
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

set -euo pipefail

if [[ $# -eq 0 || $1 == -* || -z ${SLURM_JOB_ID:-} ]]; then
    echo "usage: sbatch [sbatch options] train.sbatch TASK [trainer flags]" >&2
    exit 2
fi

python=${PYTHON:-python}
start_seconds=${C3_START_SECONDS:-300}
max_requeues=${C3_MAX_REQUEUES:-50}
# A requeued job keeps its id, so it finds its folder again. --run_dir overrides this.
train=("$python" -m openrlhf.cli.train_ppo_ray --run_id "slurm-$SLURM_JOB_ID" --task "$@")
slurm_ray=("$python" -m openrlhf.cluster.slurm_ray)

stop_reason="" child="" ray_step="" watcher_step="" ray_temp=""

say() { echo "train.sbatch: $*" >&2; }

alive() { kill -0 "$1" 2>/dev/null; }

end_process() {
    [[ -n $1 ]] || return 0
    kill -TERM "$1" 2>/dev/null || true
    wait "$1" 2>/dev/null || true
}

# Runs a command and returns its status. Once the job is told to stop, the command gets the given signal.
supervise() {
    local signal=$1 status=0
    shift
    "$@" 9>&- &
    child=$!
    while alive "$child"; do
        if [[ -n $watcher_step ]] && ! alive "$watcher_step"; then
            stop_reason=${stop_reason:-preempted}
        fi
        if [[ -n $stop_reason && -n $signal ]]; then
            say "stopping ($stop_reason)"
            kill "-$signal" "$child" 2>/dev/null || true
            signal=""
        elif [[ -n $ray_step && $signal == TERM ]] && ! alive "$ray_step"; then
            end_process "$child"
            return 1
        fi
        sleep 1 || true
    done
    wait "$child" || status=$?
    child=""
    return "$status"
}

start_ray() {
    local host=127.0.0.1
    if [[ $SLURM_JOB_NUM_NODES -eq 1 ]]; then
        export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 GLOO_SOCKET_IFNAME=lo VLLM_HOST_IP=$host
    else
        host=$(sinfo --noheader --all --nodes="$SLURMD_NODENAME" --format=%o | sort -u)
    fi
    RAY_ADDRESS=$("${slurm_ray[@]}" address "$host")
    # Whoever can reach a Ray can run code in it, so only this job holds the token.
    RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
    export RAY_ADDRESS RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
    ray_temp=$(mktemp -d "${RAY_TMPDIR:-/tmp}/ray-XXXXXX")

    # Each node ends its Ray and cleans up once this pipe closes.
    mkfifo "$ray_temp/lifeline"
    srun --overlap --nodes="$SLURM_JOB_NUM_NODES" --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 \
        ${SLURM_CPUS_PER_TASK:+--cpus-per-task="$SLURM_CPUS_PER_TASK"} --job-name=ray --kill-on-bad-exit=1 \
        "${slurm_ray[@]}" node "$SLURMD_NODENAME" "$ray_temp" <"$ray_temp/lifeline" >/dev/null &
    ray_step=$!
    exec 9>"$ray_temp/lifeline"
    # By default Slurm tells a job's steps of pre-emption, but not this script. This step's end passes it on.
    srun --overlap --nodes=1 --ntasks=1 --job-name=watcher sleep infinity 2>/dev/null 9>&- &
    watcher_step=$!

    if ! supervise TERM timeout --signal=KILL "$start_seconds" "${slurm_ray[@]}" wait "$SLURM_JOB_NUM_NODES"; then
        [[ -n $stop_reason ]] || say "Ray did not start on all $SLURM_JOB_NUM_NODES nodes (deadline: $start_seconds s)"
        exit 1
    fi
    say "Ray is up on $SLURM_JOB_NUM_NODES node(s) at $RAY_ADDRESS"
}

# shellcheck disable=SC2317  # called by the trap
finish() {
    local status=$?
    set +e
    end_process "$child"
    end_process "$watcher_step"
    exec 9>&-
    for _ in {1..20}; do
        alive "$ray_step" && sleep 1
    done
    end_process "$ray_step"
    rm -rf "$ray_temp"
    # Requeueing a job that was cancelled meanwhile would bring it back.
    if [[ $status -ne 0 && $stop_reason == preempted && $(squeue -h -j "$SLURM_JOB_ID" -o %T) == RUNNING ]]; then
        if [[ ${SLURM_RESTART_COUNT:-0} -lt $max_requeues ]]; then
            say "requeueing after status $status"
            scontrol requeue "$SLURM_JOB_ID"
        else
            say "not requeueing: C3_MAX_REQUEUES is $max_requeues"
        fi
    fi
    exit "$status"
}

trap finish EXIT
trap 'stop_reason=${stop_reason:-preempted}' USR1
trap 'stop_reason=terminated' TERM INT

say "job $SLURM_JOB_ID, start $((${SLURM_RESTART_COUNT:-0} + 1)): checking the task and its data"
supervise TERM "${train[@]}" --dry_run
start_ray
supervise USR1 "${train[@]}"
