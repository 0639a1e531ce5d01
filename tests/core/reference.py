"""A slow, literal float64 version of our rules on one array, written from the manual.

Nothing comes between its steps and the parameters, so it has no gain, lag or jump.
"""

import numpy as np


def divide(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)


def average(old, sample, memory):
    return old + (sample - old) / memory


def newton_schulz(x):
    x = x / np.linalg.norm(x)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


class Elementwise:
    def __init__(self, theta, orthogonalize=False):
        self.matrix, self.m, self.v = orthogonalize and theta.ndim == 2, 0, 0

    def __call__(self, g, t):
        self.m = average(self.m, g, 5 if self.matrix else 3)
        self.v = average(self.v, g**2, min(1 + t / 4, 1000))
        u = self.m / (np.sqrt(self.v) + 1e-12)
        if not self.matrix:
            return u
        even = newton_schulz(u)
        return 0.8 * even * np.mean(np.abs(u)) / np.mean(np.abs(even))


class Whitened:
    """For vectors, and matrices that are short enough not to be cut."""

    def __init__(self, theta):
        self.shape, self.rotates = np.atleast_2d(theta).shape, theta.ndim == 2
        self.Q, self.C = [np.eye(n) for n in self.shape], [0, 0]
        self.v, self.a, self.m, self.k, self.step, self.due = [0, 0], [0, 0], 0, 1, 0, 0

    def factors(self, i, t):
        v, presence = self.v[i] / self.v[i].mean(), self.a[i] ** 2 / self.v[i]
        if not self.rotates:
            return v**-0.5
        lift = (v + 0.1) ** -0.15
        return (
            np.sqrt(presence / presence.max() / (v + 2e-7 * max(t, 50)) / np.mean(lift**2)) * lift
        )

    def __call__(self, g, t):
        w = self.Q[0].T @ g.reshape(self.shape) @ self.Q[1]
        squares = np.mean(w**2, 1), np.mean(w**2, 0)
        for i, square in enumerate(squares):
            self.v[i] = average(self.v[i], square, min(1 + t / 8, 1000))
            self.a[i] = average(self.a[i], np.sqrt(square), min(1 + t / 8, 1000))
        z = w * np.outer(self.factors(0, t), self.factors(1, t)) / np.sqrt(self.v[0].mean())
        z = np.clip(z, -6, 6) * ((t + 50) / (t + 50 * min(self.k, 32) ** 0.5)) ** 0.9
        self.m = average(self.m, (self.Q[0] @ z @ self.Q[1].T).reshape(g.shape), 1 / 0.7)
        if self.rotates:
            self.learn(w, squares, t)
        return self.m

    def learn(self, w, squares, t):
        v, short = [x / x.mean() for x in self.v], np.argmin(self.shape)
        seen, usual = (x / (v[short] + 1e-3) for x in (squares[short], v[short]))
        k = np.sum((seen / seen.mean() - usual / usual.mean()) ** 2) / 2
        self.k = average(self.k, max(k, 1), min(1 + t / 6, 100))
        gap = min(1 + self.step // 50, 4)
        for i, x in enumerate((w / np.sqrt(v[1] + 1e-3), w.T / np.sqrt(v[0] + 1e-3))):
            if self.step % gap == 0:
                self.C[i] = average(self.C[i], x @ x.T, 4 + t / 14 / gap)
            if self.step >= self.due:
                tilt = 0.1 / (1 + self.step) ** 2 * np.mean(np.diag(self.C[i]))
                values, turn = np.linalg.eigh(-self.C[i] - np.diag(np.linspace(tilt, 0, len(x))))
                self.Q[i], self.C[i] = self.Q[i] @ turn, np.diag(-values)
                self.v[i], self.a[i] = self.v[i] @ turn**2, np.sqrt(self.a[i] ** 2 @ turn**2)
        if self.step >= self.due:
            self.due = self.step + min(1 + self.step // 4, 100)
        self.step += 1


class SecantStep:
    def __init__(self, theta, direction, weight_decay=0.0, max_step=np.inf):
        self.direction, self.weight_decay, self.max_step = direction, weight_decay, max_step
        self.anchor, self.slope_sq = theta.copy(), np.zeros(2)
        self.t = self.scale_sq = self.trend = self.coherence = self.peak = 0
        self.typical = min(theta.size**-0.25, 0.16)
        size = np.sqrt(np.mean(theta**2))
        self.r = max(0.075 * self.typical * min(size, self.typical), 1e-3 * size) if size else 1e-4
        self.unit = size or 1e-3
        self.met = set()  # what a run has met with, so that tests can check their coverage

    def adapt(self, slopes, size, t):
        self.slope_sq = average(self.slope_sq, slopes**2, np.clip(t, 1, 100))
        z, short_z = np.clip(divide(slopes, np.sqrt(self.slope_sq)), -2, 2)
        self.trend, self.coherence = (
            average(self.trend, z, 20),
            average(self.coherence, short_z, 20),
        )
        decay = (1 + t / 70) ** -0.9
        if self.trend > 0:
            self.peak = max(self.peak, self.r / decay)
        self.peak *= np.exp(-0.1 * max(-self.coherence - 0.5, 0))
        most = max(self.unit, self.typical) * np.exp(0.3 * max(self.coherence - 0.6, 0))
        self.unit = max(self.unit, size if t < 100 else min(size, most))
        ceiling = 0.23 * self.typical * max(self.unit, 1) * decay
        floor, cap = min(0.75 * self.peak * decay, ceiling), 0.75 * self.unit * decay
        push = 0.4 if self.r < ceiling else min(self.coherence - 0.1, 0)
        r = self.r * np.exp(0.075 * (1 + t / 100) ** -0.35 * (z + push))
        evidence = max(self.coherence + self.trend / 2 - 0.45, 0)
        renewed = t if t < 100 else 100 + (t - 100) * np.exp(-0.3 * evidence)
        met = {
            "floor": r < floor,
            "ceiling": r > ceiling,
            "cap": r > cap,
            "renewal": renewed < t - 1,
        }
        self.met |= {name for name in met if met[name]}
        self.r = min(max(r, floor), cap, self.max_step)
        return renewed

    def step(self, grad, theta):
        t, size, chord = self.t, np.sqrt(np.mean(theta**2)), theta - self.anchor
        self.scale_sq = average(self.scale_sq, np.mean(np.abs(grad)) ** 2, min(1 + t / 3, 1000))
        g = grad / (np.sqrt(self.scale_sq) ** 0.75 * np.mean(np.abs(grad)) ** 0.25)
        renewed = self.adapt(np.array([-np.sum(g * chord), np.sum(g * self.direction.m)]), size, t)
        u, self.t = self.direction(g, t), renewed + 1

        gamma, tau = 6 * t / (t + 600) * np.clip(1 + self.trend, 0, 2), 2 + t / 2.5
        emphasis = 1 + 0.7 * t / (t + 400) * (np.minimum(divide(np.abs(theta), size), 4) - 0.8)
        chord = chord * (renewed + 1) / (t + 1)
        self.anchor = theta - chord + (1 + gamma) / tau * chord
        delta = gamma / tau * chord - self.r * (emphasis * u + self.weight_decay * theta)
        return np.clip(delta, -self.max_step, self.max_step)
