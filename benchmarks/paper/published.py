"""Adasecant's training NLL by epoch, read off the plots of arXiv:1412.7419."""

SHALLOW = {22: 1e-2, 50: 2.5e-3, 100: 4e-4, 350: 1e-5}
DEEP = {10: 0.8, 50: 0.12, 100: 0.03}
