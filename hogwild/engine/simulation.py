"""Many workers, played in turn by one thread, with the real step rules and merges."""

from typing import NamedTuple

import numpy as np

from hogwild.engine.epoch import Epoch
from hogwild.engine.weights import Weights
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store, width

_POSITION, _STOP, _PENDING = range(3)


@compiled
class Simulation(NamedTuple):
    """In its turn a worker lands its last write and reads its next term.

    So every read misses one pending write of each other worker. Of the unlocked writes to one
    shared coordinate in one round of turns, all but the first are lost. Under locks, rows that
    conflict wait for each other, so there a write lands at once.
    """

    epoch: Epoch
    period: int
    locked: bool
    lossy_from: int  # the first coordinate whose writes can be lost
    workers: np.ndarray  # (workers, 3): next position, end of its range, term not yet written
    written_in: np.ndarray  # for each coordinate, the last round that wrote it
    survivors: np.ndarray  # and its value after that round's first write

    def work(self, thread: int, start: int, stop: int) -> None:
        epoch, workers = self.epoch, self.workers
        cursor, busy, turn = start, True, start + 1
        while busy:
            busy = False
            turn += 1
            for worker in range(len(workers)):
                state, scratch = workers[worker], epoch.scratch[worker]
                weights = epoch.weights.moved(worker * epoch.view_stride)
                if state[_PENDING] >= 0:
                    self.land(state[_PENDING], turn, weights, scratch)
                    state[_PENDING] = -1
                if state[_POSITION] == state[_STOP]:
                    if cursor == stop:
                        continue
                    state[_POSITION], cursor = cursor, min(cursor + self.period, stop)
                    state[_STOP] = cursor
                    if epoch.view_stride:
                        epoch.replicas.merge(worker)
                busy = True
                term = epoch.order.term_at(state[_POSITION])
                if epoch.rule.step(term, epoch.first_tick + state[_POSITION], weights, scratch):
                    if self.locked:
                        epoch.rule.write(term, weights, scratch)
                    else:
                        state[_PENDING] = term
                state[_POSITION] += 1

    def land(self, term: int, turn: int, weights: Weights, scratch: np.ndarray) -> None:
        rule = self.epoch.rule
        rule.write(term, weights, scratch)
        for i in range(rule.footprint().n_touched(term)):
            coordinate = rule.footprint().touched(term, i)
            if coordinate >= self.lossy_from:
                slot = weights.slot(coordinate)
                for k in range(width(weights.table)):
                    if self.written_in[coordinate] == turn:
                        store(weights.table, slot, k, load(self.survivors, coordinate, k))
                    else:
                        store(self.survivors, coordinate, k, load(weights.table, slot, k))
                self.written_in[coordinate] = turn
