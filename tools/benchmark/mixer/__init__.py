"""hyena_mixer's work in Evo 2, and what it is compared with."""
