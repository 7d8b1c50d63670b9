"""`python -m svmqp`"""

import sys

from svmqp._cli import main

sys.exit(main())
