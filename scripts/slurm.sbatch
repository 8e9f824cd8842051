#!/usr/bin/env bash
# Both stages on two nodes of eight GPUs. From the clone, with CLLMate's environment active:
#   sbatch scripts/slurm.sbatch --events events.jsonl --weather era5.zarr --out runs/paper
# Five minutes before the time limit it saves and stops. Submit it again, and it resumes.
#SBATCH --job-name=cllmate
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=64
#SBATCH --mem=0
#SBATCH --time=12:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
set -euo pipefail

MASTER_ADDR="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)"
export MASTER_ADDR NODES="$SLURM_NNODES"
srun bash -c 'NODE_RANK="$SLURM_NODEID" exec bash scripts/stage2.sh "$@"' stage2 "$@"
