# What each theory predicts for each task. plot_results.py sets these beside a sweep's outcomes.
# § is a section of "Putting Transformer Theories to the Test" (arXiv:2610.32104), read in a summary without its table.
#
# A run gets the first row whose `datasets` names its task and whose `when` conditions all hold. A condition compares
# the task's parameters, numbers, null (unbounded) and n, the size at which the verdict is reached.
# A cell is `PREDICTION | BASIS | REASON` or `unknown | REASON`; one that is left out is unknown.
#   PREDICTION  easy, hard or not applicable. A list of cells records sources that disagree.
#   BASIS       stated (give the section), derived (give the argument) or conjectural (give the assumption)
theories: [Star-free, AC0, TC0, C-RASP, MPC, BAPO, Sensitivity]

tasks:
  All, Any:
    datasets: [all, any]
    predictions:
      Star-free: easy | derived | one quantifier over positions defines it in FO[<]
      AC0: &ac0 easy | derived | Star-free is inside AC0 (§D)
      TC0: &tc0 easy | derived | AC0 is inside TC0 (§D)
      C-RASP: easy | derived | compare the count of 0s, or of 1s, with zero
      MPC: &mpc easy | derived | TC0 is inside MPC (§D)
      BAPO: &bapo easy | derived | BAPO includes Star-free (§2)
      Sensitivity: unknown | it vanishes on uniform bits, but half of the examples are the string where it is n
  Majority:
    datasets: [majority]
    predictions:
      Star-free: hard | stated | §4.2
      AC0: hard | stated | §2
      TC0: easy | stated | §2
      C-RASP: easy | derived | compare the count of 1s with the count of 0s
      MPC: *mpc
      BAPO: hard | stated | §4.2
      Sensitivity: unknown | the average grows as the square root of n, and the summary gives no threshold
  Parity:
    datasets: [parity]
    predictions:
      Star-free: hard | stated | §2
      AC0: hard | stated | §2
      TC0: easy | stated | §2
      C-RASP: hard | stated | §D
      MPC: *mpc
      BAPO: easy | derived | the prefix sends its parity, which is one bit
      Sensitivity: hard | derived | every flip changes the answer, so the sensitivity is n, the most possible

  Fixed-range Index:
    datasets: &index [index, index-all, index-any, index-parity]
    when: [max_address < n]  # null is the largest training size, or n for a pretrained model
    left_out: fixed-range Index is not compared with the theories (§B.3)
    predictions:
      Star-free: easy | stated | §F.2
      AC0: easy | stated | §F.2
      TC0: easy | stated | §F.2
      C-RASP: easy | stated | §F.2
      MPC: *mpc
      BAPO: easy | stated | §F.2
  Growing-range Index:
    datasets: *index
    when: [max_address >= n]
    predictions:
      Star-free: hard | stated | §F.3
      AC0: easy | stated | §F.3, for addresses in binary
      TC0: easy | stated | §F.3, for addresses in binary
      C-RASP: hard | stated | §F.3
      MPC: easy | stated | §F.3
      BAPO: easy | stated | §F.3, for addresses that are single tokens, as here
  Sparse:
    datasets: [sparse-all, sparse-any, sparse-parity]
    predictions:
      Star-free: easy | stated | §F.4
      AC0: easy | stated | §F.4
      TC0: easy | stated | §F.4
      C-RASP: easy | stated | §F.4
      MPC: *mpc
      BAPO: easy | stated | §F.4
      Sensitivity: easy | derived | only k bits matter, so the sensitivity is at most k at every n

  Binary addition:  # the predictions are about checking a sum (§A.1); the experiments generate it
    datasets: [binary-add]
    predictions:
      Star-free: hard | derived | with one operand 0 the result must copy the other, which is not finite-state
      AC0: easy | derived | carry-lookahead adds in constant depth
      TC0: *tc0
      C-RASP: hard | derived | a program's counts carry O(log n) bits past the operands, and the sum has n + 1
      MPC: *mpc
      BAPO: hard | stated | §F.5, which cuts the input after both operands
      Sensitivity: unknown | §F.5 finds it maximal on correct sums, but the summary gives no prediction

  Bounded Dyck:  # the predictions are about membership (§A.1); the experiments name the legal next tokens
    datasets: [dyck]
    when: [max_depth != null]
    predictions:
      Star-free: easy | stated | §2
      AC0: *ac0
      TC0: *tc0
      C-RASP:
        - hard | stated | §4.1 places it outside C-RASP
        - easy | stated | §F.6 gives a program of counting depth three
      MPC: *mpc
      BAPO: *bapo
      Sensitivity: &not_boolean not applicable | derived | it is not a Boolean function of uniform bits (§2)
  Unbounded Dyck-1:
    datasets: [dyck]
    when: [max_depth == null, k == 1]
    predictions: &dyck
      Star-free: hard | derived | it is not regular
      AC0: hard | derived | it decides whether two counts are equal, to which Majority reduces
      TC0: easy | derived | depths are counts, and a bracket's partner is the nearest one at its depth
      C-RASP: easy | derived | the depth is the count of openers less the count of closers
      MPC: *mpc
      BAPO: hard | stated | §F.6
      Sensitivity: *not_boolean
  Unbounded Dyck-k:
    datasets: [dyck]
    when: [max_depth == null, k >= 2]
    predictions:
      <<: *dyck
      C-RASP: hard | derived | a program's counts carry O(log n) bits, and n/2 openers make k^(n/2) stacks

  k-hop:
    datasets: [k-hop]
    when: [symbols >= k + 3]
    predictions: &k_hop
      Star-free: easy | stated | §F.7
      AC0: easy | stated | §F.7
      TC0: easy | stated | §F.7
      C-RASP: hard | stated | §F.7
      MPC: *mpc
      BAPO: *bapo
      Sensitivity: *not_boolean
  k-hop with few symbols:
    datasets: [k-hop]
    when: [symbols < k + 3]
    predictions:
      <<: *k_hop
      C-RASP: unknown | §4.1 calls k-hop hard, but the proof in §F.7 needs k + 3 symbols

  Edge existence:
    datasets: [edge-existence]
    when: [dense == false]
    predictions: &edge
      Star-free: hard | derived | node names grow in number with n, so no finite state can compare them
      AC0: easy | derived | an OR over the edges of a test for equality with the query
      TC0: *tc0
      C-RASP: hard | derived | a program's counts carry O(log n) bits to the query, too few for the set of edges
      MPC: *mpc
      BAPO: unknown | it depends on whether an edge is one token, and here it is several
      Sensitivity: *not_boolean
  Edge existence with the query first:
    datasets: [edge-existence]
    when: [dense == true]
    predictions:
      <<: *edge
      C-RASP: unknown | the query would fit in the counts
      BAPO: easy | derived | attend to the query and to the edge that is cut, and send one bit for a match so far
  Directed reachability:
    datasets: [directed-reachability]
    predictions: &reachability
      Star-free: hard | derived | it is outside AC0, which contains Star-free (§D)
      AC0: hard | derived | Parity reduces to it, by two tracks that cross at each 1
      TC0: hard | conjectural | §E, if L ≠ NL
      C-RASP: hard | conjectural | §E, if L ≠ NL
      MPC: hard | conjectural | §E; we take it to assume that one cycle cannot be told from two in constant rounds
      BAPO: hard | stated | §E
      Sensitivity: *not_boolean
  Undirected reachability:
    datasets: [undirected-reachability]
    predictions:
      <<: *reachability
      TC0: &unless_l hard | conjectural | §E; we take it to assume that uniform TC0 ≠ L, as the task is L-complete
      C-RASP: *unless_l

  # The rest are not in the paper's suite of 19.
  Counting:
    datasets: [counting]
    predictions:
      Star-free: easy | derived | FO[<] can say that the letter changes exactly k - 1 times
      AC0: *ac0
      TC0: *tc0
      C-RASP: easy | derived | k + 1 nested counts find which alternating subsequences occur, so depth grows with k
      MPC: *mpc
      BAPO: *bapo
      Sensitivity: *not_boolean
  Retrieval:
    datasets: [retrieval]
    predictions:
      Star-free: hard | derived | all 2^m values must be held until the query, which is not finite-state
      AC0: easy | derived | an OR over the items of "the key is the query and the value is 1"
      TC0: *tc0
      C-RASP: hard | stated | §G.2, no program of fixed size serves every m
      MPC: *mpc
      BAPO: easy | derived | an item is one token, so attend to the one whose key is the query
      Sensitivity: *not_boolean
  String reversal:
    datasets: [string-reverse]
    predictions:
      Star-free: hard | derived | the whole string must be held, which is not finite-state
      AC0: easy | derived | each output is wired to one input
      TC0: *tc0
      C-RASP: hard | derived | a program's counts carry O(log n) bits past the string, too few to hold it
      MPC: *mpc
      BAPO: unknown | each next symbol needs one attended token, but checking a whole reversal is another problem
      Sensitivity: *not_boolean
