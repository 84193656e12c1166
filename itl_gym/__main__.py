"""`python -m itl_gym` is the same as `itl-gym`."""

from itl_gym.cli import main

if __name__ == "__main__":
    main()
