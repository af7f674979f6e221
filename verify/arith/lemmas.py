"""All that Z3 is told about multiplication. Trusted.

Z3 sees each monomial as a variable of its own, so its problem is linear. An instance of a lemma is any two polynomials
`a` and `b` with their product `ab`. It is true whichever two the search picks.
"""

from typing import TypeAlias

from fxproof.verify.arith.polynomials import Poly

LEMMAS = {
    "product-sign": "(=> (and (>= a 0) (>= b 0)) (>= ab 0))",
    "product-zero": "(=> (= a 0) (= ab 0))",
}

Instance: TypeAlias = tuple[str, Poly, Poly]

DEFINITIONS = {name: f"(define-fun {name} ((a Int) (b Int) (ab Int)) Bool {body})" for name, body in LEMMAS.items()}


def proof_script(name: str) -> str:
    """SMT-LIB that is unsat because the lemma holds for all integers."""
    return "\n".join(
        [
            f"; The lemma {name} holds for all integers.",
            DEFINITIONS[name],
            "(declare-const x Int)",
            "(declare-const y Int)",
            f"(assert (not ({name} x y (* x y))))",
            "(check-sat)",
        ]
    )
