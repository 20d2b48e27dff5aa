# Index at n = 256, under the choices that our summary of the paper leaves open: 30 runs, for a GPU.
# The paper learns Index at every size. Whatever learns it here was chosen for that, and is no independent confirmation.
# The rest is as in sample-complexity-paper.yaml.
base: config.yaml
set:
  task: {_target_: tasks.index.Index}
  model: {_target_: models.transformer.Transformer, attention: softmax, num_layers: 4, hidden_size: 256,
          tie_embeddings: true, max_positions: 1024, num_heads: 4, feedforward_dim: 1024}
  optimizer: {_target_: torch.optim.AdamW, lr: 1e-3, weight_decay: 0.0}
  data: {train_lengths: [256], test_lengths: [], train_size: 65536, curriculum: null, disjoint: false,
         eval_size: 8192, batch_size: 256, batch_tokens: null, bucket_by_length: true}
  trainer: {max_steps: 2048, epochs: null, eval_every_steps: 512, grad_clip_norm: 1.0, use_lr_scheduler: false,
            precision: auto, stop_at_accuracy: null, early_stopping_patience: null, select: last}
grid:
  model.positions: [learned, sinusoidal, rope]
  model.init: [torch, gpt2]
  seed: [0, 1, 2, 3, 4]
slurm: {partition: null, time: 240, gpus: 1, cpus: 2, parallelism: 16}  # for --executor slurm
