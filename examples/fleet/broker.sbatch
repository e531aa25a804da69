#!/bin/bash
# One broker for each array task.
#
#   sbatch [SBATCH OPTIONS] broker.sbatch TICKET_FILE [BROKER OPTIONS]
#
# Each start of a task, a requeue too, takes one use of the ticket, and may come days after the submission:
#
#   (umask 077; ascender peer invite --role broker --address HOST:47000 --uses 16 --ttl 7d >ticket)
#
#SBATCH --job-name=ascender-broker
#SBATCH --array=1-8
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=8:00:00
# Long enough for one call, which may take 15 minutes. B: spares the agents, which would die of it.
#SBATCH --signal=B:TERM@960
set -euo pipefail

# A file, because other users can read a job's arguments.
if [[ ! -f ${1-} || ! -r $1 ]]; then
  echo "the first argument must be a file that holds the ticket, readable on this node" >&2
  exit 2
fi
ticket=$1
shift

options=(--join "$ticket")
# An idle broker would hold its allocation to the end. The broker refuses an option that is given twice.
[[ " $* " == *" --idle"[\ =]* ]] || options+=(--idle 15m)

# Not the home folder: the ledger's locks and the sandbox's overlay need a local disk.
state=$(mktemp -d "${SLURM_TMPDIR:-${TMPDIR:-/tmp}}/ascender-broker.XXXXXX")
trap 'chmod -R u+rwX "$state"; rm -rf "$state"' EXIT

"${ASCENDER:-ascender}" broker --state "$state" "${options[@]}" "$@" &
broker=$!
trap 'signalled=1; kill -TERM "$broker" 2>/dev/null || true' TERM

# A signal ends `wait` while the broker is still draining.
while :; do
  signalled='' status=0
  wait "$broker" || status=$?
  [[ $signalled ]] || exit "$status"
done
