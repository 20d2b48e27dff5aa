# Jinja templates. See what they make with: python evaluate_lm.py --dry-run --only parity
# An edited prompt is a new question: no stored reply is used for it.

frame: |
  {{ statement }}

  {% for example in solved %}
  Input:
  {{ example.input }}
  Output:
  {{ example.reply }}

  {% endfor %}
  Input:
  {{ input }}

  What is the output for this last input? Reply with only a JSON object of the form {"answer": ...}.

# statement: what is asked. It can use `task`, the task object.
# input:     how an input is written. It can use `task` and `tokens`. By default, the tokens with spaces between them.
# answers:   the JSON value that stands for each label. By default, the label as a string.
tasks:
  all:
    statement: You are given a list of bits. The answer is true if every bit is 1, and false otherwise.
    answers: &boolean {"0": false, "1": true}
  any:
    statement: You are given a list of bits. The answer is true if at least one bit is 1, and false otherwise.
    answers: *boolean
  majority:
    statement: >-
      You are given a list of bits. The answer is true if it has at least as many 1s as 0s, and false otherwise.
    answers: *boolean
  parity:
    statement: You are given a list of bits. The answer is true if the number of 1s is odd, and false if it is even.
    answers: *boolean

  index:
    statement: >-
      You are given a list of bits and a position in it. The first bit is at position 0.
      The answer is the bit at that position: the number 0 or 1.
    input: &addressed |
      Bits: {{ tokens[:-task.k] | join(" ") }}
      Position{{ "s" if task.k > 1 else "" }}: {{ tokens[-task.k:] | join(", ") | replace("@", "") }}
    answers: {"0": 0, "1": 1}
  index-all:
    statement: >-
      You are given a list of bits and {{ task.k }} positions in it. The first bit is at position 0.
      The answer is true if the bits at those positions are all 1, and false otherwise.
    input: *addressed
    answers: *boolean
  index-any:
    statement: >-
      You are given a list of bits and {{ task.k }} positions in it. The first bit is at position 0.
      The answer is true if at least one of the bits at those positions is 1, and false otherwise.
    input: *addressed
    answers: *boolean
  index-parity:
    statement: >-
      You are given a list of bits and {{ task.k }} positions in it. The first bit is at position 0.
      The answer is true if an odd number of the bits at those positions are 1, and false otherwise.
    input: *addressed
    answers: *boolean

  dyck:
    statement: >-
      You are given a well-nested string of brackets, with spaces between them. The opening brackets are:
      {{ task.openers | join(" ") }}. Each is closed by the closing bracket with the same number.
      Consider every prefix of the string, from the empty one to the whole string, and list the tokens that could
      legally come next, whatever really does. Every opening bracket is legal{% if task.max_depth %}, unless
      {{ task.max_depth }} brackets are open already{% endif %}. The closing bracket that matches the innermost open
      one is legal. <eos> is legal if no bracket is open.
      The answer is a list with one list of tokens for each prefix, so it is one longer than the string.

  k-hop:
    statement: >-
      You are given a list of symbols. Start at the last one. To hop, find the nearest earlier occurrence of the symbol
      that you are on, and move to the position just after that occurrence.
      Hop {{ task.k }} time{{ "s" if task.k > 1 else "" }}. The answer is the symbol that you end on, as a string, or
      "<none>" if some hop finds no earlier occurrence.

  binary-add:
    statement: >-
      You are given two binary numbers of n bits each, with the
      {{ "most" if task.operand_order == "msb" else "least" }} significant bit first.
      {{ "A plus sign separates them." if task.layout == "blocked" else
      "Their bits take turns: one of the first number, one of the second, and so on." }}
      The answer is their sum in exactly n + 1 bits, zeros included, with the
      {{ "most" if task.result_order == "msb" else "least" }} significant bit first: one string, with spaces between
      the bits.

  edge-existence:
    statement: >-
      You are given the edges of a directed graph, a source and a target. "u -> v" is an edge from u to v.
      The answer is true if the list has an edge from the source to the target, and false otherwise.
    input: &directed |
      {% set edges, source, target = task.parse(tokens) %}
      Edges: {{ edges | map("join", " -> ") | join(", ") }}
      Source: {{ source }}
      Target: {{ target }}
    answers: *boolean
  directed-reachability:
    statement: >-
      You are given the edges of a directed graph, a source and a target. "u -> v" is an edge from u to v, and can be
      followed in that direction only. The answer is true if a path leads from the source to the target, and false
      otherwise.
    input: *directed
    answers: *boolean
  undirected-reachability:
    statement: >-
      You are given the edges of an undirected graph, a source and a target. "u -- v" is an edge that can be followed
      either way. The answer is true if a path joins the source and the target, and false otherwise.
    input: |
      {% set edges, source, target = task.parse(tokens) %}
      Edges: {{ edges | map("join", " -- ") | join(", ") }}
      Source: {{ source }}
      Target: {{ target }}
    answers: *boolean
