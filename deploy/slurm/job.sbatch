#!/bin/bash
# Runs the centre on a compute node, where it starts workers as further jobs:
#
#   sbatch job.sbatch SOURCE --store RUN --cluster cluster.toml
#
# The arguments are those of `distrep run`, which resumes whenever this job is requeued: after a
# node fails, after pre-emption, and shortly before its own wall time.
#SBATCH --job-name=distrep
#SBATCH --output=distrep-%j.log
#SBATCH --open-mode=append
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@180

distrep run "$@" &
centre=$!

# In both cases the centre is given time to cancel its workers.
trap 'kill "$centre"; wait "$centre"; scontrol requeue "$SLURM_JOB_ID"' USR1
trap 'wait "$centre"' TERM
wait "$centre"
