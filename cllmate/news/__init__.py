"""From news to events (paper, section 3.1.1).

`articles` reads a corpus, `prompt` words the question, a `server` or a `local` model answers it, the `journal` keeps
the answers, `triples` checks them, and `extraction` joins these up.
"""
