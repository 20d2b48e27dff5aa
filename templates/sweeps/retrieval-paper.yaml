# Appendix G.5 of "Putting Transformer Theories to the Test" (arXiv:2610.32104), trained as its B.1 says: 100 runs.
# (ours) marks what our summary of the paper leaves open.
base: config.yaml
set:
  task: {_target_: tasks.retrieval.Retrieval}
  model: {_target_: models.transformer.Transformer}
  model.positions: none  # (ours) as in the paper's construction
  optimizer: {_target_: torch.optim.AdamW, lr: 1e-3, weight_decay: 0.0}
  data: {test_lengths: [], curriculum: null, disjoint: false, batch_size: 256,
         batch_tokens: null, bucket_by_length: true}
  data.train_size: null  # (ours) fresh examples
  data.eval_size: 8192  # (ours)
  trainer: {epochs: null, eval_every_steps: 512, grad_clip_norm: 1.0, use_lr_scheduler: false, precision: auto}
  trainer.max_steps: 8192  # (ours)
  trainer.select: last  # (ours) with the next two, nothing is chosen on `val`, so it serves as the test
  trainer.stop_at_accuracy: null
  trainer.early_stopping_patience: null
grid:
  model.attention: [softmax, uniform]
  seed: [0, 1, 2, 3, 4]
cases:  # the training length is m, the bits in a key
  # The minimal model has width m + 2.
  - {data.train_lengths: [2], model.num_layers: 1, model.num_heads: 1, model.hidden_size: 4}
  - {data.train_lengths: [3], model.num_layers: 1, model.num_heads: 1, model.hidden_size: 5}
  - {data.train_lengths: [4], model.num_layers: 1, model.num_heads: 1, model.hidden_size: 6}
  - {data.train_lengths: [5], model.num_layers: 1, model.num_heads: 1, model.hidden_size: 7}
  - {data.train_lengths: [6], model.num_layers: 1, model.num_heads: 1, model.hidden_size: 8}
  # The standard model.
  - {data.train_lengths: [2], model.num_layers: 4, model.num_heads: 4, model.hidden_size: 256}
  - {data.train_lengths: [3], model.num_layers: 4, model.num_heads: 4, model.hidden_size: 256}
  - {data.train_lengths: [4], model.num_layers: 4, model.num_heads: 4, model.hidden_size: 256}
  - {data.train_lengths: [5], model.num_layers: 4, model.num_heads: 4, model.hidden_size: 256}
  - {data.train_lengths: [6], model.num_layers: 4, model.num_heads: 4, model.hidden_size: 256}
slurm: {partition: null, time: 240, gpus: 1, cpus: 2, parallelism: 16}  # for --executor slurm
