"""A slow, literal float64 version of our rules on one array, written from the manual."""

import numpy as np


def divide(top, bottom):
    return np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom != 0)


def average(old, sample, memory, longest=1000):
    return old + (sample - old) / np.clip(memory, 1, longest)


def momentum(m, z, t):
    return m + (0.25 + 0.43 / (1 + t / 100)) * (z - m)


def newton_schulz(x):
    x = x / (np.linalg.norm(x) + 1e-8)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (-4.7750 * gram + 2.0315 * gram @ gram) @ x
    return x


class Elementwise:
    reach, haste = 0.6, 1.25

    def __init__(self, theta, orthogonalize=False):
        self.matrix, self.m, self.v = orthogonalize and min(np.atleast_2d(theta).shape) > 1, 0, 0

    def __call__(self, g, t):
        self.v = average(self.v, g**2, 1 + t / 8)
        self.m = momentum(self.m, g / (np.sqrt(self.v) + 1e-12), t)
        if not self.matrix:
            return self.m
        even = newton_schulz(self.m / np.mean(np.abs(self.m)))
        return (self.m != 0) * 0.8 * even * np.mean(np.abs(self.m)) / np.mean(np.abs(even))


class Calibrated:
    """Around `optax.sgd(3, momentum=0.5)`."""

    reach, haste = 0.25, 7

    def __init__(self, theta):
        self.trace = self.m = self.seen = self.size_sq = self.agreement = 0

    def __call__(self, g, t):
        self.trace = 0.5 * self.trace + g
        raw = -3 * self.trace
        if g.any():
            size = np.sum(np.abs(g * raw)) / np.sum(np.abs(g))
            self.size_sq = average(self.size_sq, size**2, 1 + min(self.seen, t))
            self.agreement = average(self.agreement, np.sign(np.sum(g * raw)), 1 + self.seen)
            self.seen += 1
        u = (-0.125 if self.agreement < 0 else 0.125) * raw / np.sqrt(self.size_sq)
        self.m = np.array(u, "bfloat16").astype(float)
        return u


class Whitened:
    """Q and C are whole matrices here, with zeros between the pieces of a side that is cut."""

    reach, haste = 0.6, 1.25

    def __init__(self, theta):
        self.rotates = theta.ndim == 2 and min(theta.shape) > 1
        self.shape = theta.shape if self.rotates else (1, theta.size)
        self.pieces = [self.cut(*sides) for sides in (self.shape, self.shape[::-1])]
        self.Q = [np.eye(pieces[-1].stop) for pieces in self.pieces]
        self.C, self.v = [0 * q for q in self.Q], [np.zeros(len(q)) for q in self.Q]
        self.m, self.k, self.step, self.due = 0, 1, 0, 0

    @staticmethod
    def cut(side, other):
        count = int(np.ceil(side / np.clip(other if side < 4 * other else other * 7 // 8, 64, 256)))
        size = int(np.ceil(side / count))
        return [slice(i * size, (i + 1) * size) for i in range(count)]

    def __call__(self, g, t):
        padded, (rows, columns) = np.zeros([len(q) for q in self.Q]), self.shape
        padded[:rows, :columns] = g.reshape(self.shape)
        w = self.Q[0].T @ padded @ self.Q[1]
        squares = np.mean(w**2, 1), np.mean(w**2, 0)
        self.v = [average(v, x, 1 + t / 16) for v, x in zip(self.v, squares, strict=True)]
        factors = [(v / v.mean() + (1e-4 if self.rotates else 1e-24)) ** -0.5 for v in self.v]
        z = w * np.outer(*factors) / np.sqrt(self.v[0].mean())
        z *= ((t + 75) / (t + 75 * min(self.k, 32) ** 0.5)) ** 1.2
        z = (self.Q[0] @ z @ self.Q[1].T)[:rows, :columns].reshape(g.shape)
        self.m = momentum(self.m, (g != 0) * z, t)
        if self.rotates:
            self.learn(w, squares, t)
        return self.m

    def learn(self, w, squares, t):
        v, short = [x / x.mean() for x in self.v], np.argmin(self.shape)
        seen, usual = (x / (v[short] + 1e-3) for x in (squares[short], v[short]))
        k = np.sum((divide(seen, seen.mean()) - usual / usual.mean()) ** 2) / 2
        self.k = average(self.k, max(k, 1), 1 + t / 6, 100)
        gap = min(1 + self.step // 50, 4)
        if self.step % gap == 0:
            for i, x in enumerate((w / np.sqrt(v[1] + 1e-3), w.T / np.sqrt(v[0] + 1e-3))):
                for p in self.pieces[i]:
                    self.C[i][p, p] = average(self.C[i][p, p], x[p] @ x[p].T, 4 + t / 40 / gap)
                    if self.step >= self.due:
                        self.turn(self.Q[i][p, p], self.C[i][p, p], self.v[i][p])
            if self.step >= self.due:
                self.due = self.step + min(1 + self.step // 5, 100)
        self.step += 1

    def turn(self, q, c, v):
        """In place."""
        shifted = divide(c, np.mean(np.diag(c))) + 1e-4 * np.eye(len(c))
        turn, _ = np.linalg.qr(shifted[:, np.argsort(-np.diag(c), stable=True)])
        q[:], c[:], v[:] = q @ turn, turn.T @ c @ turn, v @ turn**2


def decay(t):
    return (1 + t / 140) ** -0.9


class SecantStep:
    def __init__(
        self,
        theta,
        direction,
        learning_rate=1.0,
        weight_decay=0.0,
        max_step=np.inf,
        total_steps=None,
    ):
        self.direction, self.multiplier = direction, learning_rate
        self.weight_decay, self.max_step, self.total_steps = weight_decay, max_step, total_steps
        self.chord, self.slope_sq, self.past_mean = 0 * theta, np.zeros(2), theta.mean()
        self.t = self.scale = self.trend = self.coherence = self.peak = 0
        self.count = self.moved = self.asked = 0
        rows, columns = np.atleast_2d(theta).shape
        typical, size = min(theta.size**-0.25, 0.11), np.sqrt(np.mean(theta**2))
        self.typical, self.reach = typical, direction.reach
        self.rate = max(0.075 * typical * min(size, typical), 1e-3 * size) if size else 1e-4
        self.unit, self.home = size or 1e-3, size or typical
        self.births = np.full((rows, 1), np.inf) if rows >= 2 * columns else None
        self.met = set()  # what a run has met with, so that tests can check their coverage

    def slope(self):
        return (self.moved + 1e-10) / (self.asked + 1e-10)

    def gamma(self):
        most = np.clip(3 * self.slope(), 0.5, 2)
        return 5 * max(self.t - 50, 0) / (self.t + 400) * np.clip(1 + self.trend, 0, most)

    def gain(self, theta):
        weight = (1 + self.gamma()) / (2 + self.t / 2.5)
        if self.t < 100:
            real = (theta.mean() - self.past_mean) / self.unit / max(self.multiplier, 1)
            self.moved += real * self.chord.mean() / self.unit
            self.asked += (self.chord.mean() / self.unit) ** 2
        self.past_mean += weight * (theta.mean() - self.past_mean)
        return np.clip(self.slope(), 1, 30)

    def adapt(self, grad, theta):
        """Returns g."""
        t, gain, magnitude = self.t, self.gain(theta), np.mean(np.abs(grad))
        counted = min(magnitude, 12 * self.scale or np.inf)
        self.scale = np.sqrt(average(self.scale**2, counted**2, 1 + t / 3))
        g = grad / magnitude * (counted / self.scale) ** 0.75
        slopes = np.array([-np.mean(g * self.chord), np.mean(g * self.direction.m)])
        self.slope_sq = average(self.slope_sq, slopes**2, t, 100)
        z, short_z = np.clip(divide(slopes, np.sqrt(self.slope_sq)), -2, 2)
        self.trend = average(self.trend, z, 20)
        self.coherence = average(self.coherence, short_z, 20)
        if self.trend > 0:
            self.peak = max(self.peak, self.rate)
        leash = 0.4 * np.log(max(self.peak / self.rate, 1))
        brake = 1 * max(-self.coherence - 0.4, 0)
        rate = self.rate * np.exp(0.09 * (1 + t / 100) ** -0.35 * (z + 0.55 + leash - brake))
        narrow = min(0.22 * max(self.home, self.typical), 1)
        share = narrow if min(theta.shape) <= 4 else 0.45 if theta.ndim < 2 else 1
        ceiling, cap = (
            0.16 * share * self.typical * max(self.unit, 1),
            0.75 * min(self.unit, 1e9 * max(self.home, 1)),
        )
        cap *= 0.16 / self.reach if min(theta.shape) <= 4 else 1
        speed = np.sqrt(self.slope_sq[0]) / (2 + t / 2.5) / decay(t) / self.reach
        sprint = 15 * max(self.trend - 0.8, 0) * speed
        self.rate = min(rate, min(max(ceiling, sprint), cap) / gain)
        evidence = max(self.coherence + self.trend / 2 - 0.45, 0)
        self.t = t if t < 100 else 100 + (t - 100) * np.exp(-0.2 * evidence)
        self.chord = self.chord * (self.t + 1) / (t + 1)
        met = {
            "spike": counted < magnitude,
            "leash": leash > 0.1,
            "brake": brake > 0,
            "ceiling": rate > ceiling == self.rate,
            "sprint": self.rate > ceiling,
            "cap": cap < min(rate, max(ceiling, sprint)),
            "gain": gain > 2 and self.rate < rate,
            "renewal": self.t < t - 1,
        }
        self.met |= {name for name in met if met[name]}
        return g

    def hastened(self, g, u):
        if self.births is None:
            return u
        self.births = np.minimum(self.births, np.where(g.any(1, keepdims=True), self.count, np.inf))
        youth = decay(np.clip(self.count - self.births, 0, self.t)) / decay(self.t) - 1
        if (youth * np.abs(u)).max() > 0.1:
            self.met.add("late row")
        return np.clip((1 + self.direction.haste * youth) * u, -32 - 4 * youth, 32 + 4 * youth)

    def step(self, grad, theta):
        size, live = np.sqrt(np.mean(theta**2)), grad != 0
        if self.t < 1000:
            self.unit = max(self.unit, size)
        g = self.adapt(grad, theta) if grad.any() else grad
        t, self.rate = self.t, min(self.rate, self.max_step / decay(self.t))
        u = self.hastened(g, self.direction(g, t)) * grad.any()

        tau, relaxed = 2 + t / 2.5, np.clip(1 - 1.5 * self.trend, 0, 2)
        emphasis = 1 + t / (t + 400) * (np.minimum(divide(np.abs(theta), size), 4) - 0.8)
        pull = (
            1.7 * self.reach * (t + 1) / (t + 501) / np.sqrt(t + 100) * relaxed * (theta.ndim > 1)
        )
        pull *= divide(max(size - self.home, 0), size**2)
        own = -self.rate * decay(t) * (emphasis * u + (self.weight_decay + live * pull) * theta)
        self.chord = (1 - 1 / tau) * self.chord + own
        delta = self.multiplier * (own + live * self.gamma() / tau * self.chord)
        if self.total_steps:
            cooldown = 0.45 * (t + 20) / (t + 400)
            delta *= min(abs(1 - self.count / self.total_steps) / cooldown, 1) / decay(t) ** (
                self.reach / 1.5
            )
        self.t, self.count = t + 1, self.count + 1
        return np.clip(delta, -self.max_step, self.max_step)
