"""Training that makes its own data, where a step that is too long spoils all that follows."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax.training.train_state import TrainState
from jax import Array

from benchmarks.safety.loop import dense_layers, forward

FAILED_RETURN = -400
MODES, DEVIATION, NOISE = 8, 0.1, 8


def pendulum(optimizer: optax.GradientTransformation, seed: Any) -> Array:
    """The mean return at which `rejax`'s PPO ends, with its Adam replaced."""
    import rejax  # It takes seconds to import, and only this trial needs it.

    agent: Any = rejax.PPO.create(
        env="Pendulum-v1",
        agent_kwargs={"activation": "tanh"},
        num_envs=16,
        num_steps=128,
        num_epochs=10,
        num_minibatches=4,
        total_timesteps=204_800,
        eval_freq=204_800,
        skip_initial_evaluation=True,
        gamma=0.95,
        ent_coef=0.0,
        normalize_observations=True,
        normalize_rewards=True,
    )
    start, clipped = agent.init_state(jax.random.key(seed)), optax.chain(optax.clip(0.5), optimizer)
    networks = {
        name: TrainState.create(apply_fn=None, params=getattr(start, name).params, tx=clipped)
        for name in ("actor_ts", "critic_ts")
    }
    _, (_, returns) = agent.train(train_state=start.replace(**networks))
    return returns.mean()


def ring(optimizer: optax.GradientTransformation, seed: Any, steps: int = 3000) -> Array:
    """How many of eight Gaussians on a ring a non-saturating GAN covers."""
    angles = 2 * jnp.pi * jnp.arange(MODES) / MODES
    centres = 2 * jnp.stack([jnp.cos(angles), jnp.sin(angles)], 1)
    network = functools.partial(forward, activation=lambda x: jax.nn.leaky_relu(x, 0.2))

    def generated(generator: Any, key: Array, count: int = 256) -> Array:
        return network(generator, jax.random.normal(key, (count, NOISE)))

    def critic_loss(critic: Any, generator: Any, key: Array) -> Array:
        mode, offset, noise = jax.random.split(key, 3)
        real = jax.random.choice(mode, centres, (256,))
        real += DEVIATION * jax.random.normal(offset, real.shape)
        scores = -network(critic, real), network(critic, generated(generator, noise))
        return jax.nn.softplus(jnp.stack(scores)).mean()

    def generator_loss(generator: Any, critic: Any, key: Array) -> Array:
        return jax.nn.softplus(-network(critic, generated(generator, key))).mean()

    def turn(player: TrainState, other: TrainState, key: Array) -> TrainState:
        grads = jax.grad(player.apply_fn)(player.params, other.params, key)
        return player.apply_gradients(grads=grads)

    def both(players: Any, keys: Array) -> tuple[Any, None]:
        critic = turn(players[0], players[1], keys[0])
        return (critic, turn(players[1], critic, keys[1])), None

    shapes = (critic_loss, (2, 64, 64, 1)), (generator_loss, (NOISE, 64, 64, 2))
    players: Any = tuple(
        TrainState.create(apply_fn=loss, params=dense_layers(widths, 2 * seed + i), tx=optimizer)
        for i, (loss, widths) in enumerate(shapes)
    )
    training, scoring = jax.random.split(jax.random.key(1000 + seed))
    generator = jax.lax.scan(both, players, jax.random.split(training, (steps, 2)))[0][1]
    distances = jnp.linalg.norm(
        generated(generator.params, scoring, 4000)[:, None] - centres, axis=2
    )
    return jnp.sum(jnp.mean(distances < 3 * DEVIATION, 0) >= 0.02)
