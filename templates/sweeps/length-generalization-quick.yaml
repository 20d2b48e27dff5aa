# Four of the paper's tasks under every positional encoding, with one small model and budget, which are ours.
base: config.yaml
set:
  model: {_target_: models.transformer.Transformer, attention: softmax, num_layers: 2, num_heads: 4, hidden_size: 64}
  optimizer: {_target_: torch.optim.AdamW, lr: 2e-3, weight_decay: 0.0}
  data: {train_lengths: [8, 14, 20, 26, 32], curriculum: null, disjoint: false, train_size: null, val_size: 512,
         eval_size: 128, batch_size: 32,
         batch_tokens: null, bucket_by_length: true}
  data.test_lengths: [8, 14, 20, 26, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256]
  trainer: {max_steps: 1200, epochs: null, eval_every_steps: 300, grad_clip_norm: 1.0, use_lr_scheduler: true,
            warmup_steps: 100, stop_at_accuracy: null, early_stopping_patience: null, select: best}
grid:
  model.positions: [none, learned, sinusoidal, rope, alibi, shaw, t5]
  seed: [0, 1, 2, 3, 4]
cases:
  - {task: {_target_: tasks.boolean.Majority}}
  - {task: {_target_: tasks.index.Index, max_address: 20}}
  - {task: {_target_: tasks.k_hop.KHop, k: 1}}
  - {task: {_target_: tasks.dyck.Dyck, k: 1, max_depth: null}}
