"""Slow, literal float64 versions of both rules on one array, written from the manual."""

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


def newton_schulz(x):
    x = x / np.linalg.norm(x)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


class BlockAdasecant:
    def __init__(self, theta, weight_decay=0.0, max_step=np.inf, orthogonalize=False):
        self.weight_decay, self.max_step = weight_decay, max_step
        self.matrix = orthogonalize and theta.ndim == 2
        self.anchor, self.m, self.v = theta.copy(), 0, 0
        self.t = self.scale_sq = self.slope_sq = self.trend = self.peak = 0
        self.typical = min(theta.size**-0.25, 0.16)
        size = np.sqrt(np.mean(theta**2))
        self.r = 0.004 * min(size, self.typical) if size else 1e-6
        self.bound = set()  # which limits a run has met, so that tests can check their coverage

    def direction(self, g, t):
        self.m = self.m + (g - self.m) * (0.2 if self.matrix else 1 / 3)
        self.v = self.v + (g**2 - self.v) / min(1 + t / 6, 1000)
        u = self.m / (np.sqrt(self.v) + 1e-12)
        if not self.matrix:
            return u
        even = newton_schulz(u)
        return 0.8 * even * np.mean(np.abs(u)) / np.mean(np.abs(even))

    def adapt(self, slope, size, t):
        self.slope_sq += (slope**2 - self.slope_sq) / np.clip(t, 1, 100)
        z = np.clip(divide(slope, np.sqrt(self.slope_sq)), -2, 2)
        self.trend += 0.05 * (z - self.trend)
        decay = (1 + t / 50) ** -0.9
        if self.trend > 0:
            self.peak = max(self.peak, self.r / decay)
        ceiling = 0.3 * self.typical * decay
        floor, cap = min(0.75 * self.peak * decay, ceiling), 0.75 * max(size, 0.03) * decay
        r = self.r * np.exp(0.075 * (1 + t / 100) ** -0.35 * (z + 0.5 * (self.r < ceiling)))
        met = {"floor": r < floor, "ceiling": r > ceiling, "cap": r > cap}
        self.bound |= {name for name in met if met[name]}
        self.r = min(max(r, floor), cap, self.max_step)

    def step(self, grad, theta):
        t, size, chord = self.t, np.sqrt(np.mean(theta**2)), theta - self.anchor
        self.t += 1
        self.scale_sq += (np.mean(np.abs(grad)) ** 2 - self.scale_sq) / min(
            1 + max(t - 1, 0) / 3, 1000
        )
        g = grad / np.sqrt(self.scale_sq)
        u = self.direction(g, t)
        self.adapt(-np.sum(g * chord), size, t)

        gamma, tau = 5 * t / (t + 500) * np.clip(1 + self.trend, 0, 2), 2 + t / 2.5
        emphasis = 1 + t / (t + 230) * (np.minimum(divide(np.abs(theta), size), 4) - 0.8)
        self.anchor = self.anchor + (1 + gamma) / tau * chord
        delta = gamma / tau * chord - self.r * (emphasis * u + self.weight_decay * theta)
        return np.clip(delta, -self.max_step, self.max_step)
