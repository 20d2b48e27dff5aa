# Softmax against uniform attention, with one small model and budget, which are ours.
# Nothing is chosen on `val`, so it serves as the test.
base: config.yaml
set:
  task: {_target_: tasks.retrieval.Retrieval}
  model: {_target_: models.transformer.Transformer, positions: none, num_layers: 1, num_heads: 1, hidden_size: 32}
  optimizer: {_target_: torch.optim.AdamW, lr: 3e-3, weight_decay: 0.0}
  data: {test_lengths: [], curriculum: null, disjoint: false, train_size: null, eval_size: 2048, batch_size: 128,
         batch_tokens: null, bucket_by_length: true}
  trainer: {max_steps: 1000, epochs: null, eval_every_steps: 250, grad_clip_norm: 1.0, use_lr_scheduler: false,
            stop_at_accuracy: null, early_stopping_patience: null, select: last}
grid:
  model.attention: [softmax, uniform]
  data.train_lengths: [2, 3, 4, 5, 6]  # m, the bits in a key
  seed: [0, 1, 2, 3, 4]
