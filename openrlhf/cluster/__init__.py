"""The machines that a run uses: their devices and memory, the embedded Ray, and Ray under Slurm."""
