"""The path that users' copies of the last release's Slurm script run."""

from openrlhf.cluster.slurm_ray import main

if __name__ == "__main__":
    main()
