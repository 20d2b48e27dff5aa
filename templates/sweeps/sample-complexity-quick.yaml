# Eight of the paper's tasks at small n, with one small model and budget, which are ours.
# Nothing is chosen on `val`, so it is the held-out set.
base: config.yaml
set:
  model: {_target_: models.transformer.Transformer, attention: softmax, positions: learned, num_layers: 2,
          num_heads: 4, hidden_size: 64}
  optimizer: {_target_: torch.optim.AdamW, lr: 2e-3, weight_decay: 0.0}
  data: {test_lengths: [], curriculum: null, disjoint: false, eval_size: 1024, batch_size: 32,
         batch_tokens: null, bucket_by_length: true}
  trainer: {max_steps: 1000, epochs: null, eval_every_steps: 500, grad_clip_norm: 1.0, use_lr_scheduler: true,
            warmup_steps: 100, stop_at_accuracy: null, early_stopping_patience: null, select: last}
grid:
  data.train_lengths: [8, 16]
  data.train_size: [256, 2048, 16384]  # a seed's smaller sets are prefixes of its larger
  seed: [0, 1]
cases:
  - {task: {_target_: tasks.boolean.Majority}}
  - {task: {_target_: tasks.boolean.Parity}}
  - {task: {_target_: tasks.index.Index}}
  - {task: {_target_: tasks.sparse.SparseAll, k: 3}}
  - {task: {_target_: tasks.dyck.Dyck, k: 2, max_depth: 3}}
  - {task: {_target_: tasks.k_hop.KHop, k: 1}}
  - {task: {_target_: tasks.graphs.EdgeExistence, max_nodes: 16}}
  - {task: {_target_: tasks.graphs.DirectedReachability, max_nodes: 16}}
