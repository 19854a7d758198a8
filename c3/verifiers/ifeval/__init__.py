"""Verifiable instructions: those of IFEval (Zhou et al., 2023), RLVR-IFeval, IF-RLVR and IFBench."""

from c3.verifiers.ifeval.verifier import IFEvalVerifier

__all__ = ["IFEvalVerifier"]
