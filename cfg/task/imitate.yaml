name: imitate
