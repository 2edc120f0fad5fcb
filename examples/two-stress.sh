#!/bin/bash
#SBATCH --job-name=two-stress --mem-per-cpu=1000 --time=5
stress -c 1 -t 9
stress -c 1 -t 5
