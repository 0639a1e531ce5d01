"""A slow, literal float64 version of the published rule on one array, written from the manual."""

import numpy as np


def divide(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)


class Adasecant:
    def __init__(
        self,
        shape,
        gamma_cap=1.8,
        variance_reduction_start=0,
        eps=1e-6,
        norm_decay=None,
        centered=False,
        exact_curvature=False,
        block_normalization=True,
        variance_reduction=True,
        outlier_detection=True,
        adagrad=True,
    ):
        vars(self).update(locals())
        names = ["g", "g2", "a", "a2", "d", "d2", "ad", "N", "D"]
        self.E = {name: np.zeros(shape) for name in names}
        self.g_prev, self.delta_prev, self.S = np.zeros((3, *shape))
        self.tau, self.norm_sq, self.t = np.full(shape, 2.2), 0.0, 0

    def track(self, name, x):
        self.E[name] = self.E[name] + (x - self.E[name]) / self.tau

    def step(self, grad, hessian_product=None):
        E = self.E
        self.t += 1
        norm = np.linalg.norm(grad) if self.block_normalization else 1.0
        if self.norm_decay is not None:
            self.norm_sq = self.norm_decay * self.norm_sq + (1 - self.norm_decay) * norm**2
            norm = np.sqrt(self.norm_sq / (1 - self.norm_decay**self.t))
        g = divide(grad, norm)
        difference = g - self.g_prev
        alpha = divide(hessian_product, norm) if self.exact_curvature else difference

        E["g"] = 0.95 * E["g"] + 0.05 * g
        E["g2"] = 0.95 * E["g2"] + 0.05 * g**2
        self.track("a", alpha)
        self.track("a2", alpha**2)

        gamma = np.minimum(np.sqrt(divide(E["N"], E["D"])), self.gamma_cap)
        if not self.variance_reduction or self.t <= self.variance_reduction_start:
            gamma = 0
        self.track("N", (difference * (self.g_prev - E["g"])) ** 2)
        self.track("D", ((g - E["g"]) * (self.g_prev - E["g"])) ** 2)
        mixed = (g + gamma * E["g"]) / (1 + gamma)

        cross = E["ad"] - E["a"] * E["d"] if self.centered else E["ad"]
        eta = np.sqrt((E["d2"] + self.eps) / (E["a2"] + self.eps)) - cross / (E["a2"] + self.eps)
        self.S = self.S + mixed**2
        delta = -np.clip(eta, 0, 25) * mixed
        if self.adagrad:
            delta = delta / np.maximum(1, np.sqrt(self.S))

        tau = (1 - E["d"] ** 2 / (E["d2"] + 1e-7)) * self.tau + 1
        if self.outlier_detection:
            for x, mean, mean_sq in ((g, E["g"], E["g2"]), (alpha, E["a"], E["a2"])):
                tau[np.abs(x - mean) > 2 * np.sqrt(np.maximum(mean_sq - mean**2, 0))] = 2.2

        self.track("d", delta)
        self.track("d2", delta**2)
        self.track("ad", alpha * delta)
        self.tau, self.g_prev, self.delta_prev = np.clip(tau, 1.5, 1e8), g, delta
        return delta
