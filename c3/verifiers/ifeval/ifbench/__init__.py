"""The 58 instructions of IFBench's test set (Pyatkin et al., 2025)."""

from c3.verifiers.ifeval.ifbench import custom, layout, sentences, words

CHECKS = words.CHECKS | sentences.CHECKS | layout.CHECKS | custom.CHECKS
