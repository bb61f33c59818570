"""The facts that guards establish, as frozen dataclasses. `_reporting` turns them into text."""
