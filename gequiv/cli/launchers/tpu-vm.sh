#!/usr/bin/env bash
# A sweep on every worker of a Cloud TPU VM. Run it again after a preemption, and it resumes:
#   gequiv launcher tpu-vm > tpu-vm.sh
#   bash tpu-vm.sh NAME ZONE CONFIG DIR [--set ...]
# Each worker needs gequiv[tpu] installed, and any data file. CONFIG and DIR may be gs:// URLs.
set -euo pipefail
if [ $# -lt 4 ]; then
  echo "usage: $0 NAME ZONE CONFIG DIR [gequiv options]" >&2
  exit 2
fi
printf -v command '%q ' python3 -m gequiv sweep "$3" --out "$4" --distributed "${@:5}"
exec gcloud compute tpus tpu-vm ssh "$1" --zone "$2" --worker all --command "$command"
