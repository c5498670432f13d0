#!/usr/bin/env bash
# Run the smoke workflow through a one-node SLURM on loopback, and compare it with a local run.
# As root on Debian, after: apt-get install slurmctld slurmd slurm-client munge
#                           pip install -e ".[dev,slurm]"
set -euo pipefail
cd "$(dirname "$0")/../.."

# SLURM's daemons listen on the address of the host's name.
node=$(hostname -s)
address=$(getent ahostsv4 "$(hostname)" | awk '{print $1; exit}')
[[ $address == 127.* ]] || { echo "Point $node at 127.0.1.1 in /etc/hosts first." >&2; exit 1; }

state=$(mktemp -d)
chmod 755 "$state"
daemons=()
trap 'kill "${daemons[@]}"; wait; rm -rf "$state"' EXIT

export SLURM_CONF="$state/slurm.conf"
cat > "$SLURM_CONF" <<END
ClusterName=isolect
SlurmctldHost=$node($address)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state/munge.socket
SlurmUser=root
StateSaveLocation=$state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MinJobAge=3600
NodeName=$node NodeAddr=$address CPUs=2 RealMemory=8000
PartitionName=test Nodes=ALL Default=YES State=UP
END

# Snakemake drops SLURM_* variables inside a job, and no command may look for another cluster.
mkdir "$state/bin"
for command in sacct sacctmgr sbatch scancel scontrol sinfo squeue srun; do
    printf '#!/bin/sh\nSLURM_CONF=%q exec %q "$@"\n' "$SLURM_CONF" "$(command -v $command)" \
        > "$state/bin/$command"
done
chmod +x "$state"/bin/*
export PATH="$state/bin:$PATH"

mungekey --create --keyfile "$state/munge.key"
munged --foreground --key-file "$state/munge.key" --socket "$state/munge.socket" \
    --pid-file "$state/munge.pid" --seed-file "$state/munge.seed" 2> "$state/munge.log" &
daemons+=($!)
for _ in {1..50}; do [ -S "$state/munge.socket" ] || sleep 0.1; done
for daemon in slurmctld slurmd; do
    "$daemon" -D 2> "$state/$daemon.log" &
    daemons+=($!)
done
timeout 60 sh -c 'until [ "$(sinfo -h -o %T 2> /dev/null)" = idle ]; do sleep 1; done' || {
    cat "$state"/*.log
    exit 1
}

ISOLECT_TEST_SLURM=1 pytest -m slow tests/pipeline/test_slurm.py "$@"
