- role: system
  content: Answer with as few words from the passage as you can.
- role: user
  content: |-
    Passage: The market opens at six and closes at noon.
    Question: When does the market close?
- role: assistant
  content: noon
- role: user
  content: |-
    Passage: Ada Brun built the chapel, and her niece painted its ceiling.
    Question: Who built the chapel?
- role: assistant
  content: Ada Brun
- role: user
  content: |-
    Passage: {passage}
    Question: {question}
