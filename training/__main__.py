"""`python -m training` is `chinese-ten`, in the form that `torchrun -m` needs."""

from training.cli import main

if __name__ == "__main__":
    main()
