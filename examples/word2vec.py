"""word2vec's negative sampling (Mikolov et al., 2013) as a step rule, on WordNet's glosses."""

import math
from pathlib import Path

import numpy as np

import hogwild
from hogwild.engine import step_rule, train


@step_rule
class NegativeSampling:
    """A term is a word, a word that occurs beside it, and a few words drawn at random."""

    rate: float
    n_epochs: int

    def step(self, term, epoch, x, dx):
        rate, loss = self.rate * (1 - epoch / self.n_epochs), 0.0
        for other in range(1, len(x)):
            sign, score = 1 if other == 1 else -1, 0.0
            for k in range(x.shape[1]):
                score += x[0, k] * x[other, k]
            chance = 1 / (1 + math.exp(-sign * score))
            pull = rate * sign * (1 - chance)
            for k in range(x.shape[1]):
                dx[0, k] += pull * x[other, k]
                dx[other, k] = pull * x[0, k]
            loss -= math.log(chance)
        return loss


data = Path(__file__).parents[1] / "data"
glosses, _ = hogwild.load_svmlight(data / "wordnet.train.svm")
words = ["", *(data / "wordnet.words.txt").read_text().split()]
rng, n_words = np.random.default_rng(0), len(words)

# Each word of a gloss meets five of that gloss's words. A word has a second vector as a context.
rows, centres = np.tile(glosses.nonzero(), 5)
contexts = glosses.indices[rng.integers(glosses.indptr[rows], glosses.indptr[rows + 1])]
noise = rng.choice(contexts, (len(rows), 5))
terms = np.column_stack([centres, n_words + contexts, n_words + noise])[centres != contexts]
vectors = rng.normal(0, 0.01, (2 * n_words, 32)).astype(np.float32)

result = train(NegativeSampling(rate=0.05, n_epochs=10), terms, vectors, max_iter=10)

directions = vectors[:n_words] / np.linalg.norm(vectors[:n_words], axis=1, keepdims=True)
nearest = {
    word: [words[i] for i in np.argsort(-directions @ directions[words.index(word)])[1:7]]
    for word in ("yellow", "fishes", "mexico")
}
print(f"{len(terms):,} terms on {result.plan.n_threads} threads, loss {result.loss:.3f}")
for word, others in nearest.items():
    print(f"{word}: {', '.join(others)}")
