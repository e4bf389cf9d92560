"""Scores lists of recommendations against held-out pairs."""

import numpy as np
from scipy import sparse

K = 10


class Split:
    """Distinct pairs, numbered from 0, of which a random share is held out."""

    def __init__(self, pairs, values=None, seed=0, share=0.2, n_users=5000):
        pairs = np.column_stack([np.unique(ids, return_inverse=True)[1] for ids in pairs.T])
        shape, rng = tuple(pairs.max(axis=0) + 1), np.random.default_rng(seed)
        first = np.sort(np.unique(np.ravel_multi_index(pairs.T, shape), return_index=True)[1])
        is_held = rng.random(len(first)) < share
        kept, held = first[~is_held], first[is_held]
        self.pairs, self.values = pairs[kept], None if values is None else values[kept]
        self.train, self.test = (
            sparse.csr_matrix((np.ones(len(rows), np.float32), pairs[rows].T), shape)
            for rows in (kept, held)
        )
        in_both = (self.train.getnnz(axis=1) > 0) & (self.test.getnnz(axis=1) > 0)
        self.users = rng.permutation(np.flatnonzero(in_both))[:n_users]

    def ndcg(self, lists):
        """The mean NDCG@10 of a list for each of `users`."""
        hits = np.asarray(self.test[self.users.repeat(K), lists.ravel()]).reshape(-1, K)
        discounts = 1 / np.log2(2 + np.arange(K))
        ideal = discounts.cumsum()[self.test.getnnz(axis=1)[self.users].clip(max=K) - 1]
        return float(np.mean(hits @ discounts / ideal))

    def of(self, model):
        return self.ndcg(model.recommend(self.users, K)[0])

    def of_popularity(self):
        popular = np.argsort(-self.train.getnnz(axis=0), kind="stable")
        seen = np.split(self.train.indices, self.train.indptr[1:-1])
        heads = [(popular[: K + len(seen[user])], seen[user]) for user in self.users]
        return self.ndcg(np.array([head[~np.isin(head, own)][:K] for head, own in heads]))
