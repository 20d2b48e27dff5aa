- name: sample-complexity
  summary: How many examples does each task need, as n grows?
  datasets: [majority, parity, index, sparse-all, dyck, k-hop, binary-add, edge-existence, directed-reachability]
  models: [softmax]
  files: [sweeps/sample-complexity-quick.yaml, sweeps/sample-complexity-paper.yaml, sweeps/sample-complexity-index.yaml]
  next: [python sweep.py, python plot_results.py]
  readme: |
    **The claim** (Altabaa, Schnabel and Tomlinson, arXiv:2610.32104): no theory of what transformers can express
    predicts which tasks they learn. Majority, Index, Sparse-All and bounded Dyck are learned at every size; Parity,
    reachability and plain edge existence are not. `sweeps/sample-complexity-quick.yaml` runs eight tasks at small n,
    and `sweeps/sample-complexity-paper.yaml` follows the paper as far as our summary of it goes, for a cluster: it
    has 32 task settings to the paper's 34, and marks each guess. Index at n = 256 depends on those guesses, and
    `sweeps/sample-complexity-index.yaml` varies two of them.

    **Reading the result.** Each grid is n against the size of the training set, with the minimum, mean and maximum over
    seeds. The paper calls a task easy if a seed reaches 90% normalized accuracy at n = 256. The quick sweep stops far
    short of that, and the scorecard names the n behind each verdict. At n = 8 a training set can hold every input, so
    read `val_seen_in_training` beside the accuracy.
