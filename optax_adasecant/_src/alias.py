"""Our optimizers. Each joins a direction to the long-secant step size."""

import optax
from jax.typing import ArrayLike

from optax_adasecant._src.blocks.layout import PerLeaf
from optax_adasecant._src.directions.calibrated import Calibrated
from optax_adasecant._src.directions.elementwise import Elementwise
from optax_adasecant._src.directions.matrix.direction import Matrix
from optax_adasecant._src.directions.orthogonal import Orthogonal
from optax_adasecant._src.step_size.transform import follow_chords


def matrix_adasecant(
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    total_steps: ArrayLike | None = None,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: PerLeaf = None,
    max_step: ArrayLike | None = None,
    stacked_axes: PerLeaf = None,
    row_axes: PerLeaf = None,
) -> optax.GradientTransformationExtraArgs:
    """Whitens each array's gradient on both sides, and finds each array's step size.

    The gradient is evened out in the eigenbases of its rows' and its columns' covariances. It
    needs no schedule, step count or loss value, and no labels for embeddings, heads or vectors.
    `update` needs `params`.

    Args:
        learning_rate: A multiplier on the steps that the rule proposes, or a schedule of them.
        total_steps: How many updates the run will make, if you know. It then ends at a lower loss.
            Past that many, the steps lengthen again and training goes on.
        weight_decay: Decoupled decay, multiplied by the step size that each block has found, as
            AdamW's is by its rate. AdamW's values carry over.
        weight_decay_mask: A tree of booleans, or a function that returns one: True to decay.
        max_step: If set, no element moves further than this in one update.
        stacked_axes: The axes along which arrays stack several layers, each a block of its own.
        row_axes: How many of a block's leading axes make its matrix's rows: a tree of ints, or a
            function that returns one. None parts a kernel's inputs from its outputs.

    Example:
        >>> optimizer = matrix_adasecant()
        >>> params = jnp.array([[1.0, 2.0], [3.0, 4.0]])
        >>> updates, state = optimizer.update(2 * params, optimizer.init(params), params)
        >>> bool(jnp.all(optax.apply_updates(params, updates) < params))
        True

    References:
        The direction follows SOAP (arXiv:2409.11321) and KL-Shampoo (arXiv:2509.03378).
    """
    return follow_chords(
        Matrix(),
        learning_rate,
        weight_decay,
        weight_decay_mask,
        max_step,
        total_steps,
        stacked_axes,
        row_axes,
    )


def block_adasecant(
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    total_steps: ArrayLike | None = None,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: PerLeaf = None,
    max_step: ArrayLike | None = None,
    orthogonalize: PerLeaf = False,
    low_memory: bool = False,
    stacked_axes: PerLeaf = None,
) -> optax.GradientTransformationExtraArgs:
    """An Adam-like optimizer in which each array finds its own step size. Not in any paper.

    It needs no schedule, step count or loss value, and the parameters that you hold are the ones
    to evaluate. `update` needs `params`.

    Args:
        orthogonalize: Orthogonalise the direction of every matrix, as Muon does. A tree of
            booleans, or a function that returns one, picks some of them.
        low_memory: Keep 7 bytes of state for each parameter in place of 12.

    The other arguments are those of `matrix_adasecant`.

    Example:
        >>> optimizer = block_adasecant()
        >>> params = jnp.array([1.0, 2.0])
        >>> updates, state = optimizer.update(2 * params, optimizer.init(params), params)
        >>> bool(jnp.all(optax.apply_updates(params, updates) < params))
        True
    """
    direction = (
        Elementwise(low_memory) if orthogonalize is False else Orthogonal(low_memory, orthogonalize)
    )
    return follow_chords(
        direction,
        learning_rate,
        weight_decay,
        weight_decay_mask,
        max_step,
        total_steps,
        stacked_axes,
    )


def secant_step(
    direction: optax.GradientTransformation,
    learning_rate: optax.ScalarOrSchedule = 1.0,
    *,
    total_steps: ArrayLike | None = None,
    weight_decay: optax.ScalarOrSchedule | None = None,
    weight_decay_mask: PerLeaf = None,
    max_step: ArrayLike | None = None,
    stacked_axes: PerLeaf = None,
) -> optax.GradientTransformationExtraArgs:
    """Frees any Optax direction of its learning rate, by the step size of `block_adasecant`.

    Args:
        direction: For example `optax.scale_by_lion()`. Its scale and sign do not matter, so
            `optax.lion(1e-4, weight_decay=0)` does the same. It sees each block's gradient divided
            by its running size, so clipping belongs before this wrapper and not inside it.

    The other arguments are those of `matrix_adasecant`.

    Example:
        >>> optimizer = secant_step(optax.scale_by_lion())
        >>> params = jnp.array([1.0, 2.0])
        >>> updates, state = optimizer.update(2 * params, optimizer.init(params), params)
        >>> bool(jnp.all(optax.apply_updates(params, updates) < params))
        True
    """
    if not isinstance(direction, optax.GradientTransformation):
        raise TypeError(f"direction must be an optax.GradientTransformation, got {direction!r}")
    calibrated = Calibrated(optax.with_extra_args_support(direction))
    return follow_chords(
        calibrated,
        learning_rate,
        weight_decay,
        weight_decay_mask,
        max_step,
        total_steps,
        stacked_axes,
    )
