# The plain defaults, which `python train.py --help` lists. This preset changes nothing.
# Naming it keeps a run on a GPU from taking gpu.yaml or gpu_learner.yaml.
