# What a plain `python sweep.py` runs. Keys are those of config.yaml, with dots.
base: config.yaml
set: {}  # for every run, such as {trainer.max_steps: 500}
grid:  # every combination
  model.num_layers: [1, 2]
  seed: [0, 1]
cases: []  # each is crossed with the grid, such as [{model.hidden_size: 32}, {model.hidden_size: 64, optimizer.lr: 3e-4}]
exclude: []  # combinations to leave out, such as [{model.num_layers: 1, seed: 1}]
slurm: {partition: null, time: 60, gpus: 0, cpus: 1, parallelism: 16}  # for --executor slurm; time is in minutes
