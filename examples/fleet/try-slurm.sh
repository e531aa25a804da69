#!/bin/bash
# Runs broker.sbatch on a throwaway Slurm cluster of one node, which has no way to any network.
#
#   sudo ASCENDER=target/release/ascender examples/fleet/try-slurm.sh
#
# Needs Debian's slurm-wlm, munge, iproute2 and git.
set -euo pipefail

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

if [[ ${1-} != --inside ]]; then
  ((EUID == 0)) || fail "run this as root"
  [[ -f ${ASCENDER-} && -x $ASCENDER ]] || fail "set ASCENDER to the path of the binary"
  scratch=$(mktemp -d /tmp/ascender-slurm.XXXXXX)
  trap 'rm -rf "$scratch"' EXIT
  chmod 755 "$scratch"
  install -D "$ASCENDER" "$scratch/bin/ascender"
  install -m 644 "$(dirname "$0")/broker.sbatch" "$scratch"
  # The daemons and jobs end with the PID namespace, however this script ends.
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin \
    unshare --net --uts --ipc --pid --mount-proc --kill-child bash "$0" --inside "$scratch"
  exit
fi

(($$ == 1)) || fail "--inside is for this script's own use"
scratch=$2
cd "$scratch"
trap '(($? == 0)) || tail -n 20 "$scratch"/*.log "$scratch"/user/*.log >&2' EXIT
trap 'exit 130' INT TERM

# Ascender would find and bill any agent on its PATH, so it gets only these.
for tool in sh git head sleep mktemp chmod rm sbatch; do
  ln -s "$(type -P "$tool")" bin/
done
export SLURM_CONF=$scratch/slurm.conf
user=(setpriv --reuid nobody --regid nogroup --clear-groups
  env -i HOME="$scratch/user/home" TMPDIR="$scratch/user/tmp" PATH="$scratch/bin" SLURM_CONF="$SLURM_CONF")
install -d -o nobody -g nogroup user user/{home,tmp,product}

within() {
  local deadline=$((SECONDS + $1)) what=$2
  shift 2
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || fail "timed out waiting for $what"
    sleep 0.5
  done
}

hostname localhost
ip link set lo up
# Slurm resolves no name, not even localhost, on a machine whose only address is 127.0.0.1.
ip address add 192.0.2.1/32 dev lo

mkdir munge controller spool
mungekey --create --keyfile munge/key
munged --foreground --key-file "$scratch/munge/key" --socket "$scratch/munge/socket" \
  --pid-file "$scratch/munge/pid" --seed-file "$scratch/munge/seed" &>munge.log &
within 10 munge munge --no-input --socket munge/socket

cat >slurm.conf <<CONF
ClusterName=trial
SlurmctldHost=localhost
AuthInfo=socket=$scratch/munge/socket
StateSaveLocation=$scratch/controller
SlurmdSpoolDir=$scratch/spool
SlurmctldPidFile=$scratch/slurmctld.pid
SlurmdPidFile=$scratch/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
# The node claims room for every task, whatever this machine has.
SlurmdParameters=config_overrides
NodeName=localhost CPUs=8 RealMemory=65536
PartitionName=main Nodes=localhost Default=YES
CONF
slurmctld -D &>slurmctld.log &
slurmd -D &>slurmd.log &
node_is_idle() { [[ $(sinfo --noheader --format %T) == idle ]]; }
within 60 "the node" node_is_idle
echo "ok: $(sinfo --version) is up"

# The owner has no executor, so every candidate must come from a broker.
cd user/product
echo 100 >value.txt
cat >ascender.toml <<'CONF'
gate = []

[[metric]]
name = "value"
direction = "max"
run = "head -n 1 value.txt"
CONF
chown nobody: ./*
"${user[@]}" git init --quiet --initial-branch main
"${user[@]}" git add .
"${user[@]}" git -c user.name=Trial -c user.email=trial@example.org commit --quiet --message Start
"${user[@]}" ascender init &>../init.log
"${user[@]}" ascender auto --listen 127.0.0.1:47000 &>../owner.log &
owner_listens() { [[ $(ss --no-header --udp --listening 'sport = 47000') ]]; }
within 30 "the owner" owner_listens
install -m 600 -o nobody /dev/null ../ticket
"${user[@]}" ascender peer invite --role broker --address 127.0.0.1:47000 --uses 4 --ttl 1h >../ticket 2>../invite.log

# The pause keeps one task from taking every lease.
# shellcheck disable=SC2016
agent='sleep 3; echo $(($(head -n 1 value.txt) + 10 + ASCENDER_CANDIDATE)) > value.txt'
submit() {
  "${user[@]}" sbatch --parsable --array "$1" --output "$scratch/user/task-%a.log" \
    "$scratch/broker.sbatch" "$scratch/user/ticket" --agent "$agent" --json "${@:2}"
}
said() { grep -q "$2" "../task-$1.log"; }
has_ended() { [[ ! $(squeue --noheader --jobs "$1") ]]; }
ends_with() {
  within 90 "task $1 to end" has_ended "$1"
  [[ $(scontrol show job "$1") == *" ExitCode=$2:0"* ]] || fail "task $1 did not exit with $2"
}

job=$(submit 1-3)
for task in 1 2 3; do
  within 60 "task $task to join" said "$task" '"joined"'
done
echo "ok: 3 tasks joined"

timeout 180 "${user[@]}" ascender optimize Raise --candidates 4 --generations 2 &>../optimize.log &
optimize=$!
within 60 "task 1 to hold a lease" said 1 '"leased"'
scancel --batch --signal TERM "${job}_1"
ends_with "${job}_1" 0
[[ $(<../task-1.log) == *'finishing what is in hand'*'"recorded"'* ]] || fail "task 1 dropped its run"
echo "ok: on SIGTERM, task 1 finished its run and left"

wait "$optimize" || fail "optimize exited with $?"
value=$("${user[@]}" git show ascender/accepted:value.txt)
# One generation adds 14 at most.
((value > 114)) || fail "the accepted value is $value, which is not two gains"
for task in 2 3; do
  said "$task" '"recorded"' || fail "task $task made no candidate"
done
echo "ok: every task made candidates, and the accepted value rose from 100 to $value"

# This brings the limit within the warning that broker.sbatch asks for.
scontrol update JobId="${job}_2" TimeLimit=15
scontrol update JobId="${job}_3" TimeLimit=15
for task in 2 3; do
  ends_with "${job}_$task" 0
  said "$task" 'finishing what is in hand' || fail "task $task got no warning"
done
echo "ok: tasks 2 and 3 left before the time limit"

ends_with "$(submit 4 --idle 1s)_4" 0
said 4 '"joined"' || fail "task 4 never joined"
echo "ok: task 4 left when idle"

ends_with "$(submit 5)_5" 3
said 5 peer_refused || fail "task 5 failed for another reason"
echo "ok: task 5 was refused, the ticket being spent"

[[ ! $(find ../tmp -name 'ascender-broker.*') ]] || fail "a task left its state behind"
"${user[@]}" ascender verify &>../verify.log || fail "the owner's ledger does not verify"
echo "ok: no state is left on the node, and the ledger verifies"
