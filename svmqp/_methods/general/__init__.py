"""The general method: it takes any form from any start, and so is also the polish."""
